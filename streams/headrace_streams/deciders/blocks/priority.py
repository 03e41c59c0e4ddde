"""Whether a write to a field wins against the field's owner."""

from collections.abc import Mapping
from typing import Any

from headrace_schemas.blocks.nouns import Outcome
from headrace_schemas.settings import Source

Claim = list[Any]
"""An owner, as events carry it: source, process id, timestamp and expiry (0 is never)."""

SOURCE, PROCESS, TIMESTAMP, EXPIRY = range(4)


def contest(
    sources: Mapping[str, Source], writer: Claim, timestamp: int | None, owner: Claim
) -> Outcome:
    """`timestamp` is the one that the writer gave, if any."""
    mine, theirs = sources[writer[SOURCE]].priority, sources[owner[SOURCE]].priority
    if mine > theirs:
        return Outcome.APPLIED
    if mine < theirs:
        return Outcome.OUTRANKED
    if timestamp is None or timestamp > owner[TIMESTAMP]:
        return Outcome.APPLIED
    if timestamp < owner[TIMESTAMP]:
        return Outcome.STALE
    if writer[PROCESS] == owner[PROCESS]:
        return Outcome.DUPLICATE
    return Outcome.APPLIED
