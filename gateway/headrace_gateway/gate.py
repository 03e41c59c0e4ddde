"""Decides whether a request may go on: its rate, key, scope, size and the pressure."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote

from cachetools import LRUCache

from headrace_client.client import AsyncClient
from headrace_client.serving import Serving
from headrace_gateway import metrics
from headrace_gateway.audit import AuditLog
from headrace_gateway.callers import Caller, Callers
from headrace_gateway.errors import forbidden, overloaded
from headrace_gateway.policy import Policy
from headrace_gateway.rates import Rates
from headrace_gateway.settings import GatewaySettings
from headrace_gateway.shedding import Shedder
from headrace_gateway.streams import Streams
from headrace_gateway.visits import Visit
from headrace_schemas.errors import invalid
from headrace_schemas.limits import MB
from headrace_schemas.pressure import PressureLevel, Priority
from headrace_schemas.workflows.nouns import Trigger

BODIES_BYTES = 64 * MB  # parsed, JSON takes several times its size


class Gate:
    """All that one gateway process holds."""

    def __init__(self, hr: AsyncClient, settings: GatewaySettings) -> None:
        self.hr, self.settings, self.serving = hr, settings, Serving(hr)
        self.callers = Callers(self.serving, settings.request_seconds)
        self.shedder = Shedder(self.serving)
        self.streams = Streams(self.serving, self.callers, settings)
        self.audit = AuditLog(settings.audit_log)
        self.triggers: LRUCache[tuple[str, str], Trigger] = LRUCache(10_000)
        self._rates = Rates(settings, self.serving.prefix)
        self._in_flight = self._body_bytes = 0
        metrics.IN_FLIGHT.set_function(lambda: self._in_flight)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.audit.start()
        # Leases a worker id now, so that Snowflakes can stand in when Kafka is gone.
        self.hr.ids.sequence("gateway", "standby", algorithm="snowflake")
        watching = asyncio.create_task(self.shedder.watch())
        try:
            yield
        finally:
            watching.cancel()
            await self.streams.close()
            self.audit.close()

    async def admit(self, visit: Visit, policy: Policy, credential: bytes | None) -> Caller:
        await self.enter(visit, policy)
        caller = await self.callers.identify(credential, lenient=policy.outlasts_kafka)
        visit.caller = caller  # for the audit log, even if it is refused
        if workspace := visit.headers.get(b"x-workspace"):
            caller = visit.caller = caller.within(unquote(workspace))
        if policy.scope and not caller.may(policy.scope):
            raise forbidden(f"this key lacks the scope {policy.scope}")
        if policy.operator and not caller.operator:
            raise forbidden("this needs an operator's key: `headrace keys create --operator`")
        await self.charge(visit, policy, caller)
        return caller

    async def enter(self, visit: Visit, policy: Policy) -> None:
        """The checks that need no caller. Requests that drain have room beyond the others'."""
        if self._rates.any:
            await self._rates.count("address", visit.address, _lane(policy))
        if not policy.outlasts_kafka and (outage := self.shedder.outage()):
            raise outage
        if not policy.drains and self.shedder.level is not PressureLevel.GREEN:
            # Asking for the key would add to the backlog. Its cap is applied later.
            self.shedder.check_backlog(_priority(visit, Priority.CRITICAL))
        if self._in_flight >= self.settings.max_in_flight * (1 + policy.drains):
            raise overloaded(f"this gateway holds {self._in_flight:,} requests already")
        self._in_flight += 1
        visit.held_slot = True

    async def charge(self, visit: Visit, policy: Policy, caller: Caller) -> None:
        """The checks on a known caller, so that strangers use up nobody's share."""
        if self._rates.any:
            await self._rates.count("key", caller.key_id, _lane(policy))
            if policy.adds_tasks:
                await self._rates.count("costly", caller.key_id)
            await self._rates.count("global", _lane(policy))
        size = visit.announced_bytes(policy.body_bytes)
        priority = _priority(visit, caller.max_priority)
        if not policy.drains and self.shedder.level is not PressureLevel.GREEN:
            self.shedder.check_backlog(priority)
        if policy.adds_tasks:
            await self.shedder.check_tasks(caller.workspace, priority)
        if size > 4096 and self._body_bytes + size > BODIES_BYTES * (1 + policy.drains):
            raise overloaded("this gateway holds too many large requests already")
        self._body_bytes += size
        visit.held_bytes = size

    def leave(self, visit: Visit) -> None:
        self._in_flight -= visit.held_slot
        self._body_bytes -= visit.held_bytes
        visit.held_slot, visit.held_bytes = False, 0


def _lane(policy: Policy) -> str:
    return "drain" if policy.drains else "fill"


def _priority(visit: Visit, cap: Priority) -> Priority:
    if (asked := visit.header(b"x-priority")) is None:
        return cap if cap is Priority.LOW else Priority.NORMAL
    try:
        return min(Priority(asked.lower()), cap, key=lambda priority: priority.rank)
    except ValueError:
        raise invalid(f"X-Priority is one of {', '.join(Priority)}") from None
