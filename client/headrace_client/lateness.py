"""Asks again for a lease or a claim that lay too long in the log, as over a failover."""

from dataclasses import replace
from typing import Any

from headrace_client.steps import Send, Steps
from headrace_schemas.errors import Unavailable
from headrace_schemas.protocol import next_command_id

_RETRIES = 2


def again_if_late(send: Send) -> Steps[Any]:
    for _ in range(_RETRIES):
        try:
            return (yield send)
        except Unavailable as error:
            if "late_seconds" not in error.details:
                raise
        if send.idempotency_key:
            send = replace(send, idempotency_key=next_command_id(send.idempotency_key))
    return (yield send)
