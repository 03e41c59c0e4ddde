"""The one layer around every request: its id, its audit line and its metric."""

import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from litestar import Litestar

from headrace_gateway import errors, metrics
from headrace_gateway.audit import Line
from headrace_gateway.gate import Gate
from headrace_gateway.visits import Visit

Shortcut = Callable[[Gate, Visit, Any], Awaitable[bytes]]
"""Answers a POST with JSON without the framework, which costs more than the work itself."""

_METHODS = frozenset(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
_PROBES = frozenset(["/healthz", "/readyz", "/metrics"])


class Front:
    def __init__(self, app: Litestar, gate: Gate, shortcuts: Mapping[str, Shortcut]) -> None:
        self.app, self._gate, self._shortcuts = app, gate, shortcuts

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        began, visit, method = time.perf_counter(), Visit(scope), scope["method"]

        async def stamp(message: Any) -> None:
            if message["type"] == "http.response.start":
                visit.status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", visit.request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        shortcut = self._shortcuts.get(scope["path"]) if method == "POST" else None
        try:
            if shortcut and b"origin" not in visit.headers:  # CORS is the framework's
                scope["path_template"] = scope["path"]
                await self._cut_short(shortcut, visit, receive, stamp)
            else:
                scope["state"] = {"visit": visit}
                await self.app(scope, receive, stamp)
        finally:
            self._gate.leave(visit)
            if (route := scope.get("path_template", "")) not in _PROBES:
                method = method if method in _METHODS else "OTHER"
                self._record(visit, method, route, time.perf_counter() - began)

    async def _cut_short(self, shortcut: Shortcut, visit: Visit, receive: Any, send: Any) -> None:
        status, headers = 200, [(b"content-type", b"application/json")]
        try:
            body = await shortcut(self._gate, visit, receive)
        except Exception as error:
            status, more, body = errors.render(error, visit.request_id)
            headers += [(name.encode(), value.encode()) for name, value in more.items()]
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _record(self, visit: Visit, method: str, route: str, seconds: float) -> None:
        caller = visit.caller
        metrics.requests(method, route, visit.status).observe(seconds)
        self._gate.audit.add(
            Line(
                datetime.now(UTC),
                visit.request_id,
                caller.key_id if caller else None,
                caller.workspace if caller else None,
                visit.address,
                method,
                route,
                visit.status,
                int(seconds * 1e6) / 1000,
            )
        )
