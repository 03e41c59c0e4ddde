"""Gives the stack of the current directory an admin key, and waits for its gateway."""

import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from headrace.stack.layout import Stack
from headrace_client.client import Client
from headrace_schemas.api_keys import Scope
from headrace_schemas.pressure import Priority

READY_SECONDS = 60
KEY_LIFE = timedelta(days=3650)


def open_up(stack: Stack) -> None:
    # A proxy in the environment must not see the key, nor stand between us and loopback.
    with httpx.Client(base_url=stack.url, trust_env=False, timeout=10) as http:
        deadline = time.monotonic() + READY_SECONDS
        while (accepted := _accepts(http, stack.admin_key)) is None:
            if time.monotonic() > deadline:
                sys.exit(f"error: the gateway at {stack.url} was not ready in {READY_SECONDS} s")
            time.sleep(0.1)
    if not accepted:  # there is none yet, or it was revoked
        with Client() as hr:
            key = hr.keys.create(
                description="the local stack's",
                scopes=[Scope.ADMIN],
                max_priority=Priority.CRITICAL,
                operator=True,
                expires_at=datetime.now(UTC) + KEY_LIFE,
            )
        stack.save_admin_key(key.api_key)


def _accepts(http: httpx.Client, key: str) -> bool | None:
    """None while the gateway cannot tell."""
    with suppress(httpx.TransportError):
        reply = http.get("/api/v1/me", headers={"X-API-Key": key})
        return {200: True, 401: False}.get(reply.status_code)
    return None


if __name__ == "__main__":
    open_up(Stack(Path.cwd()))
