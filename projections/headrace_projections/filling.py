"""Brings generations that no projector feeds up to given events, as fast as they can go."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from time import monotonic
from typing import Any

from headrace_log.checkpoints import last_checkpoint
from headrace_log.config import Config
from headrace_log.reader import Entry
from headrace_log.scanner import Scanner
from headrace_log.topics import Log, Topic, unreachable
from headrace_projections import generations
from headrace_projections.feed import Feed, Transactions
from headrace_projections.generations import Generation
from headrace_schemas import codec
from headrace_schemas.errors import Code, Refused

Report = Callable[[str, int, int], None]
"""Hears how a long job goes: its stage, the work done and the work in all."""

_BATCH_EVENTS = 4000
_BATCH_BYTES = 8 * 2**20
_SILENCE_SECONDS = 30


def unheard(stage: str, done: int, total: int) -> None:
    pass


def last_numbers(config: Config, log: Log, until_us: int | None = None) -> list[int]:
    """Each partition's last committed event, or its last at or before a time."""
    with Scanner(config) as scanner:
        return [_last_number(scanner, p, until_us) for p in range(log.partitions)]


def _last_number(scanner: Scanner, partition: int, until_us: int | None) -> int:
    last = last_checkpoint(scanner, partition).event_number
    if until_us is not None:
        start = scanner.offset_at(Topic.EVENTS, partition, until_us // 1000)
        records: Any = scanner.read(Topic.EVENTS, partition, start)
        with closing(records):
            for record in records:
                if (event := codec.decode(record.value)).time_us > until_us:
                    return int(event.number - 1)
    return last


def fill(
    config: Config,
    database: Transactions,
    targets: Sequence[Generation],
    goal: Sequence[int],
    report: Report = unheard,
) -> int:
    """Applies each partition's events up to its number in `goal`, and none after.

    Gives how many that took. Raises if a projection fails, and `Fenced` if another feeds it.
    """
    with database.transaction() as connection:
        applied = [generations.numbers(connection, target.id) for target in targets]
    read = [min(column) for column in zip(*applied, goal, strict=True)]
    before = sum(read)
    # A new feed whenever a partition runs past its goal, so that its later events are not read.
    while short := [p for p, number in enumerate(read) if number < goal[p]]:
        with Feed(config, database, targets, short) as feed, ThreadPoolExecutor(1) as writer:
            writing: Future[None] | None = None
            over = False
            while not over and any(read[p] < goal[p] for p in short):
                entries = _next_batch(config, feed)
                wanted = [entry for entry in entries if entry.mark.number <= goal[entry.partition]]
                over = 2 * len(wanted) < len(entries)
                for entry in wanted:
                    read[entry.partition] = entry.mark.number
                if writing:
                    writing.result()
                writing = writer.submit(_apply, feed, wanted)  # while the next batch is decoded
                report("Projecting events", sum(read), sum(goal))
            if writing:
                writing.result()
    return sum(read) - before


def _next_batch(config: Config, feed: Feed) -> list[Entry]:
    deadline = monotonic() + _SILENCE_SECONDS
    while not (entries := feed.poll(0.5)):
        if monotonic() > deadline:
            raise unreachable(config, f"no event for {_SILENCE_SECONDS} s")
    size = sum(entry.size for entry in entries)
    while len(entries) < _BATCH_EVENTS and size < _BATCH_BYTES and (more := feed.poll(0)):
        entries += more
        size += sum(entry.size for entry in more)
    return entries


def _apply(feed: Feed, entries: list[Entry]) -> None:
    feed.apply(entries)
    if feed.failed:
        raise Refused(Code.MISCONFIGURED, "; ".join(feed.failed.values()))
