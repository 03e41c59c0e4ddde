"""The gateway under wrk beside an empty Litestar route; idle connections, streams, overload."""

import asyncio
import json
import resource
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any
from urllib.parse import urlsplit

from benchmarks.harness import PEERS, Bench, resident_mb
from headrace.stack.ports import LOOPBACK, free_port
from tests.support.gateway import Gateway, ok
from tests.support.waiting import wait_until

CONNECTIONS = 32
_ORDERS = {"group": "shop", "biz_tag": "order"}
_SCRIPT = """
wrk.method, wrk.body = "{method}", [[{body}]]
wrk.headers["X-API-Key"] = "{key}"
function done(run, latency)
  local e = run.errors
  io.write(string.format('\\n[%d, %f, %d, %d, %f, %f, %f]', run.requests, run.duration / 1e6,
    e.status, e.connect + e.read + e.write + e.timeout,
    latency:percentile(50), latency:percentile(99), latency:percentile(99.9)))
end
"""


class Load:
    def __init__(self, bench: Bench, key: str) -> None:
        self._script, self._key, self._seconds = (
            bench.directory / "wrk.lua",
            key,
            max(bench.size(8), 3),
        )

    def send(self, url: str, body: Any, connections: int, method: str = "POST") -> dict[str, float]:
        self._script.write_text(_SCRIPT.format(method=method, body=json.dumps(body), key=self._key))
        options = ["-t1", f"-c{connections}", f"-d{self._seconds}s", "--timeout", "30s"]
        printed = subprocess.check_output(
            ["wrk", *options, "-s", str(self._script), url], text=True
        )
        names = "requests", "seconds", "refused", "broken", "50", "99", "99.9"
        return dict(zip(names, json.loads(printed.splitlines()[-1]), strict=True))

    def generate(self, url: str, count: int, connections: int = CONNECTIONS) -> dict[str, float]:
        run = self.send(url, _ORDERS | {"count": count}, connections)
        assert run["requests"] and not run["refused"] and not run["broken"], run
        return run | {"rate": count * run["requests"] / run["seconds"]}


def run(bench: Bench) -> None:
    if not shutil.which("wrk"):
        sys.exit("the gateway's benchmark needs wrk: apt-get install wrk")
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    with bench.deployment() as site, site.client() as hr:
        key = hr.keys.create().api_key
        load = Load(bench, key)
        with closing(Gateway(site)) as gateway, _empty_litestar() as empty:
            _identifiers(bench, load, f"{gateway.url}/api/v1/generate", empty)
            reply = ok(gateway.api(key).post("/generate", json=_ORDERS | {"count": 1000}))
            assert (len(set(reply["ids"])), reply["algorithm"]) == (1000, "segment")
            asyncio.run(_streams(bench, gateway, key))
        with closing(Gateway(site)) as gateway:
            _idle(bench, gateway, key, min(bench.size(50_000), files - 300))
        with closing(Gateway(site, max_in_flight=100)) as gateway:
            _overload(bench, gateway, load)
        assert hr.blocks.get("hot").data == "x" * 2000


def _identifiers(bench: Bench, load: Load, url: str, empty: str) -> None:
    def compare(count: int, path: str) -> dict[str, float]:
        contenders = {
            "Headrace": lambda: load.generate(url, count)["rate"],
            "empty Litestar route": lambda: load.generate(empty + path, count)["rate"],
        }
        work = f"POST /generate, {count:,} at a time on {CONNECTIONS} connections"
        return bench.compare(work, "identifiers a second", contenders)

    bench.figure("identifiers a second", compare(1000, "/many")["Headrace"], at_least=1e6)
    single = compare(1, "/one")
    share = single["Headrace"] / single["empty Litestar route"]
    bench.figure("share of the empty route's rate", share, at_least=0.7)
    alone = load.generate(url, 1, connections=1)
    for percentile, most in {"50": 1, "99": 10, "99.9": 50}.items():
        what = f"ms on one connection, percentile {percentile}"
        bench.figure(what, alone[percentile] / 1000, at_most=most)


async def _streams(bench: Bench, gateway: Gateway, key: str) -> None:
    count, api, streams = bench.size(1000), gateway.api(key), []
    for _ in range(count):
        reader, writer = await asyncio.open_connection(LOOPBACK, urlsplit(gateway.url).port)
        writer.write(_get("/api/v1/events?kind=block&id=b", key))
        streams.append((reader, writer))
    await asyncio.gather(*(reader.readuntil(b"retry: ") for reader, _ in streams))
    slowest = 0.0
    for turn in range(10):
        began, mark = time.perf_counter(), f"turn {turn}"
        ok(api.put("/blocks/b", json={"data": mark}))
        await asyncio.gather(*(reader.readuntil(mark.encode()) for reader, _ in streams))
        slowest = max(slowest, time.perf_counter() - began)
    for _, writer in streams:
        writer.close()
    print(f"\n{count:,} event streams on one block")
    bench.figure("seconds from a write to the last stream, worst of 10", slowest, at_most=1)


def _idle(bench: Bench, gateway: Gateway, key: str, count: int) -> None:
    pid, address = gateway.role.process.pid, (LOOPBACK, urlsplit(gateway.url).port)
    ok(gateway.api(key).get("/me"))
    before, request = resident_mb(pid), _get("/api/v1/me", key)
    with ExitStack() as held:
        connections = []
        for number in range(count):
            source = f"127.0.0.{1 + number // 10_000}", 0  # one address has too few ports
            connection = held.enter_context(socket.create_connection(address, 30, source))
            connection.sendall(request)
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")
            connections.append(connection)
        after = resident_mb(pid)
        connections[0].sendall(request)
        assert connections[0].recv(4096), "the first connection was not kept"
    print(f"\n{count:,} idle connections, each after one request")
    bench.figure("KB for each", (after - before) * 1000 / count)
    bench.figure(
        "MB at that rate for 50,000", before + (after - before) * 50_000 / count, at_most=4000
    )


def _overload(bench: Bench, gateway: Gateway, load: Load) -> None:
    sizes, url = [], f"{gateway.url}/api/v1/blocks/hot"
    writers = 200 + bench.size(800)
    for _ in range(4):
        run = load.send(url, {"data": "x" * 2000}, writers, "PUT")
        assert run["requests"] > run["refused"] and not run["broken"], run
        sizes.append(resident_mb(gateway.role.process.pid))
    print(f"\n{writers:,} writers against room for 100")
    bench.figure("share refused", run["refused"] / max(run["requests"], 1), at_least=0.01)
    bench.figure("memory after four rounds over that after one", sizes[-1] / sizes[0], at_most=1.1)


def _get(path: str, key: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: h\r\nX-API-Key: {key}\r\n\r\n".encode()


@contextmanager
def _empty_litestar() -> Iterator[str]:
    port = free_port()
    with subprocess.Popen([sys.executable, PEERS / "empty_litestar.py", str(port)]) as server:
        try:
            wait_until(lambda: _answers(port))
            yield f"http://{LOOPBACK}:{port}"
        finally:
            server.kill()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
