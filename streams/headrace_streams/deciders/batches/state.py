"""A batch's counts, and in parts the items that it has yet to offer.

It keeps nothing for each task: the queue reports exactly one outcome for each.
"""

from typing import Any

from msgspec.structs import replace

from headrace_schemas.batches import (
    BatchEnded,
    BatchEnqueued,
    BatchProgress,
    BatchProgressed,
    BatchStopped,
    BatchTerms,
)
from headrace_schemas.messages import AnyEvent
from headrace_streams.deciders.base import NO_CHANGES, Changes, Row

PART_ITEMS = 100


class BatchRow(Row, frozen=True):
    terms: BatchTerms
    progress: BatchProgress
    enqueued_us: int
    overdue: bool = False
    ended_us: int | None = None

    def due(self) -> int | None:
        return None if self.overdue or self.ended_us is not None else self.terms.deadline_us


class Items(Row, frozen=True):
    payloads: list[Any]


def parts_between(start: int, end: int) -> dict[str, int]:
    """The parts that hold these indexes, with the first index in each."""
    return {str(first): first for first in range(start, end, PART_ITEMS)}


def evolve(root: BatchRow | None, event: AnyEvent) -> tuple[BatchRow, Changes]:
    fact = event.body
    if isinstance(fact, BatchEnqueued):
        waiting = parts_between(fact.progress.offered, len(fact.items))
        parts = {name: Items(fact.items[at : at + PART_ITEMS]) for name, at in waiting.items()}
        return BatchRow(fact.terms, fact.progress, event.time_us), parts
    assert root is not None
    match fact:
        case BatchProgressed(progress=progress):
            offered = parts_between(root.progress.offered, progress.offered)
            return replace(root, progress=progress), dict.fromkeys(offered)
        case BatchStopped(overdue, progress):
            dropped = parts_between(progress.offered, root.terms.total_count)
            return replace(root, progress=progress, overdue=overdue), dict.fromkeys(dropped)
        case BatchEnded():
            return replace(root, ended_us=event.time_us), NO_CHANGES
    raise TypeError(f"{event.type} is no event of a batch")
