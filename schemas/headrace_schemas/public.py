"""An event as JSON readers get it: on the gateway's stream, and from `headrace tail`."""

import inspect
from functools import cache
from typing import Any

from headrace_schemas.messages import AnyEvent, Record

INTERNAL = {
    "Balance.movements",
    "BatchProgress.offered",
    "BlockDeleted.fences",
    "BlockUnchanged.fences",
    "BlockUnchanged.owners",
    "BlockUnchanged.ttl_us",
    "BlockUpdated.fences",
    "BlockUpdated.owners",
    "BlockUpdated.ttl_us",
    "CreditsFrozen.digest",
    "IdRangeGranted.filled_us",
    "IdRangeGranted.skipped",
    "IdRangeGranted.tokens",
    "LeaseGranted.ticket",
    "NodeFailed.resumes",
    "NodeStarted.due_us",
    "ProcessStarted.parent",
    "ProcessStarted.plan",
    "WorkflowPublished.plan",
}
"""Fields of public events that serve Headrace's own state, and are no part of the Python API."""


def envelope(event: AnyEvent) -> dict[str, Any]:
    return {
        "workspace": event.workspace,
        "kind": event.kind,
        "id": event.id,
        "sequence": event.sequence,
        "source": event.source,
        "time": event.time,
        "body": _shown(event.body),
    }


def _shown(value: Any) -> Any:
    if not isinstance(value, Record):
        return value
    return {name: _shown(getattr(value, name)) for name in _names(value.__class__)}


@cache
def _names(cls: type[Record]) -> list[str]:
    fields = [name for name in cls.__struct_fields__ if f"{cls.__name__}.{name}" not in INTERNAL]
    return fields + [
        name for name, _ in inspect.getmembers(cls, lambda member: isinstance(member, property))
    ]
