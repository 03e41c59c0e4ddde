"""Followers of the workspace's events, which resume from their positions after every break."""

import json
import time

import httpx

from headrace import Unavailable

_TENURE_SECONDS = 20  # then a watcher reconnects, even if nothing broke


def watch_directly(hr, seen):
    position = "start"
    while True:
        try:
            with hr.events.watch(after=position) as watch:
                until = time.monotonic() + _TENURE_SECONDS
                while time.monotonic() < until:
                    if event := watch.poll(timeout_seconds=0.2):
                        seen.append((event.kind, event.id, event.sequence))
                    position = watch.position
                    yield 0
        except Unavailable:
            yield 0.5


def watch_by_http(balancer, seen):
    position, timeout = "start", httpx.Timeout(3, connect=2)
    while True:
        until, headers = time.monotonic() + _TENURE_SECONDS, {"Last-Event-ID": position}
        try:
            url = balancer.url("/events")
            with balancer.http.stream("GET", url, headers=headers, timeout=timeout) as response:
                if response.status_code not in (200, 503):
                    raise AssertionError(f"the stream was refused: {response.read()}")
                for frame in _frames(response.iter_lines() if response.is_success else ()):
                    if frame.get("event") == "ERROR" or time.monotonic() > until:
                        break
                    if "data" in frame:
                        seen.append(_identity(frame["event"], json.loads(frame["data"])))
                    position = frame["id"]
                    yield 0
        except httpx.TransportError:
            pass
        yield 0.2


def _frames(lines):
    frame = {}
    for line in lines:
        if line:
            name, _, frame[name] = line.partition(": ")
        else:
            yield frame
            frame = {}


def _identity(name, data):
    if name == "BLOCK_UPDATED":  # each of the load's writes makes a version
        return "block", data["id"], data["version"]
    return data["kind"], data["id"], data["sequence"]
