"""One partition under one owner: taking it, the order of a commit, and when to answer.

A command is durable before we read it, and any later owner decides it the same way. So where
a decider allows it, the answer need not wait for the commit, provided that nothing from outside
the log went into an uncommitted decision and that we are surely still the owner. We are sure
for `LEASE_SECONDS` after a successful commit began, since a new owner waits that long.
"""

import math
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any, Protocol

from msgspec.structs import replace

from headrace_log.checkpoints import CHECKPOINT_KEY, last_checkpoint
from headrace_log.scanner import Stored, gap
from headrace_log.topics import Topic
from headrace_schemas import codec
from headrace_schemas.errors import Code, Refused, Unavailable
from headrace_schemas.fields import SECOND
from headrace_schemas.limits import MB
from headrace_schemas.protocol import RESTORING, Answer, Checkpoint
from headrace_streams.deciders import RULES
from headrace_streams.deciders.base import Decider
from headrace_streams.runtime import receipts
from headrace_streams.runtime.batch import Answers, Batch
from headrace_streams.runtime.clock import Clock
from headrace_streams.runtime.engine import Engine
from headrace_streams.runtime.journal import Journal, Outgoing
from headrace_streams.runtime.recovery import chunks, recover
from headrace_streams.runtime.state import SNAPSHOT_SPAN
from headrace_streams.runtime.store import Store
from headrace_streams.runtime.timers import due_of

LEASE_SECONDS = 1.0
SNAPSHOT_BYTES = 8 * MB
CACHE_BYTES = 192 * MB  # shared by all of a log's partitions
_LINGER_SECONDS = 0.02  # for events whose callers have their answers
_APART_SECONDS = 0.25  # between commits that nobody waits for: each costs as much as 50 commands
_BUSY_APART_SECONDS = 0.6  # the same, once a batch has `_BUSY_DECISIONS`; within the lease
_BUSY_DECISIONS = 50
_CHECKPOINT_SECONDS = 0.5  # for records that changed nothing
_GAP_SECONDS = 0.002  # a commit right after another makes librdkafka back off for 20 ms
_TICK_AGAIN_SECONDS = 0.1
_IDLE_SECONDS = 3600  # the transactional id and the checkpoint's command must not expire
_RELEASE = version("headrace")


class Outbox(Protocol):
    """Messages that need no transaction. Losing one only costs a retry."""

    def answer(self, address: bytes, answers: list[Answer]) -> None: ...

    def tick(self, partition: int) -> None: ...


class Partition:
    """After any exception, drop it and take the partition again."""

    def __init__(
        self,
        journal: Journal,
        store: Store,
        deciders: Mapping[str, Decider[Any]],
        outbox: Outbox,
        clock: Clock,
    ) -> None:
        """Takes the partition from its last owner. It blocks until commands can be decided."""
        self._journal, self._outbox, self._clock = journal, outbox, clock
        journal.fence()
        safe_at = clock.monotonic() + 1.1 * LEASE_SECONDS
        inherited = last_checkpoint(journal, journal.partition)
        self._check(inherited)
        journal.close_leftovers()
        cache_bytes = CACHE_BYTES // journal.log.partitions
        try:
            self._state, self._progress = recover(journal, store, deciders, inherited, cache_bytes)
        except (OSError, MemoryError, Unavailable):
            raise
        except Exception:
            # What a later owner wrote meanwhile looks like damage. Then this commit fails instead.
            journal.commit([receipts.nothing(journal.partition)])
            raise
        self._checkpoint = replace(inherited, rules=RULES, release=_RELEASE, ahead=True)
        if inherited.event_number and not inherited.snapshot_number:
            self._snapshot_everything()
        inherited_end = 0
        if inherited.ahead:
            clock.sleep(max(safe_at - clock.monotonic(), 0))
            inherited_end = journal.bounds(Topic.COMMANDS, journal.partition)[1]
        self._engine = Engine(journal, self._state, deciders, clock, inherited, inherited_end)
        self._committing: Batch | None = None
        self._lease_ends = self._began_at = self._committed_at = self._ticked_at = -math.inf
        self._swept_at = 0
        proof = self.seal()
        self.commit(proof)
        self.finish(proof)
        if self._engine.offset < inherited_end:
            outbox.tick(journal.partition)  # the end may be a marker, which no record passes

    def _check(self, checkpoint: Checkpoint) -> None:
        partition = self._journal.partition
        if checkpoint.rules == RESTORING:
            message = "a restore is under way; if it was interrupted, run it again"
            raise Unavailable(Code.SERVICE_UNAVAILABLE, message)
        if checkpoint.ahead and checkpoint.rules != RULES:
            raise Refused(
                Code.MISCONFIGURED,
                f"partition {partition} was not stopped cleanly and has other rules: run a "
                f"processor of Headrace {checkpoint.release} once, then stop it with SIGTERM",
            )
        low, high = self._journal.bounds(Topic.COMMANDS, partition)
        if not low <= checkpoint.command_offset <= high:
            raise gap(Topic.COMMANDS, partition, checkpoint.command_offset, low, high)

    def _snapshot_everything(self) -> None:
        """In many transactions, as nobody reads a first snapshot until it is whole."""
        rows = (Stored(0, 0, *row, ()) for row in self._state.store.scan(SNAPSHOT_SPAN))
        for chunk in chunks(rows):
            self._journal.commit(self._snapshot_record(row.key or b"", row.value) for row in chunk)
        self._state.snapshot_taken()
        self._note_snapshot()

    @property
    def offset(self) -> int:
        """The next command to decide."""
        return self._engine.offset

    @property
    def checkpoint(self) -> Checkpoint:
        """The last one sealed."""
        return self._checkpoint

    def take(self, record: Stored) -> bool:
        """False means not yet: commit or wait, and offer the record again."""
        return self._engine.take(record)

    def answer_early(self) -> None:
        """Sends the answers that need not wait, or leaves them to the commit."""
        batch = self._engine.batch
        tainted = batch.tainted or (self._committing is not None and self._committing.tainted)
        if not tainted and self._clock.monotonic() < self._lease_ends:
            self._send(batch.early)
        batch.urgent |= bool(batch.early)

    def commit_in(self) -> float:
        """Seconds until the open batch should be sealed."""
        batch = self._engine.batch
        if batch.opened is None:
            return math.inf
        if batch.urgent or batch.full:
            due = -math.inf
        elif batch.events:
            apart = _BUSY_APART_SECONDS if batch.decisions >= _BUSY_DECISIONS else _APART_SECONDS
            due = max(batch.opened + _LINGER_SECONDS, self._began_at + apart)
        else:
            due = batch.opened + _CHECKPOINT_SECONDS
        return max(due, self._committed_at + _GAP_SECONDS) - self._clock.monotonic()

    def tick_in(self) -> float:
        """Appends a tick if a timer is due by the wall clock. Gives the seconds to the next try."""
        now, wall = self._clock.monotonic(), self._clock.wall_us()
        timer = self._state.timers.first(wall + 60 * SECOND)
        wait = min(
            (due_of(timer) - wall) / SECOND + 0.001 if timer else 60,
            self._committed_at + _IDLE_SECONDS - now,
        )
        # In a backlog the records bring the time, and ticks would only add to them.
        behind = self._engine.batch.opened is not None and self._engine.now < wall - SECOND
        if (wait := max(wait, self._ticked_at + _TICK_AGAIN_SECONDS - now)) > 0:
            return wait
        if not behind:
            self._outbox.tick(self._journal.partition)
        self._ticked_at = now
        return _TICK_AGAIN_SECONDS

    def seal(self, *, last: bool = False) -> Batch:
        """Closes the open batch. After the `last` one, this owner decides nothing more."""
        assert self._committing is None, "one commit at a time"
        engine = self._engine
        batch, engine.batch = engine.batch, Batch()
        if self._state.changed_bytes >= SNAPSHOT_BYTES:
            batch.snapshot = self._state.changed
            self._note_snapshot()
        batch.checkpoint = self._checkpoint = replace(
            self._checkpoint,
            command_offset=engine.offset,
            now=engine.now,
            event_number=engine.number,
            ahead=not last or engine.offset < engine.inherited_end,
        )
        batch.began = self._began_at = self._clock.monotonic()
        self._committing = batch
        return batch

    def _note_snapshot(self) -> None:
        """A snapshot is of the store, which is one commit behind the batch that carries it."""
        number, offset = self._progress.number, self._progress.offset
        self._checkpoint = replace(self._checkpoint, snapshot_number=number, snapshot_offset=offset)

    def commit(self, batch: Batch) -> None:
        """One transaction. It may run in a thread while the next batch is decided."""
        batch.first_offset = self._journal.commit(self._records(batch))

    def _records(self, batch: Batch) -> Iterator[Outgoing]:
        partition = self._journal.partition
        yield Outgoing(Topic.CHECKPOINTS, partition, CHECKPOINT_KEY, codec.encode(batch.checkpoint))
        yield from receipts.pack(batch.receipts, partition, batch.checkpoint.now)
        yield from batch.others
        yield from batch.events
        for key in sorted(batch.snapshot):
            yield self._snapshot_record(key, self._state.store.get(key))

    def _snapshot_record(self, key: bytes, value: bytes | None) -> Outgoing:
        return Outgoing(Topic.SNAPSHOTS, self._journal.partition, key, value)

    def finish(self, batch: Batch) -> None:
        """After the commit: answers go out, and the batch's rows go to the store."""
        self._committing, self._committed_at = None, self._clock.monotonic()
        self._lease_ends = batch.began + LEASE_SECONDS if batch.checkpoint.ahead else -math.inf
        self._send(batch.early)
        self._send(batch.late)
        if batch.snapshot:
            self._state.snapshot_taken()
        checkpoint, first = batch.checkpoint, batch.first_offset or 0
        offset = first + len(batch.events) if batch.events else self._progress.offset
        self._progress = replace(
            self._progress, number=checkpoint.event_number, offset=offset, now=checkpoint.now
        )
        sweep = checkpoint.now > self._swept_at + 60 * SECOND
        self._swept_at = checkpoint.now if sweep else self._swept_at
        self._state.settle(
            batch.rows,
            [(entity, first + place) for entity, _, place in batch.versions],
            self._progress,
            event_bytes=sum([len(event.value or b"") for event in batch.events]),
            drop=receipts.expired(checkpoint.now) if sweep else (),
        )
        for entity, made, _ in batch.versions:
            self._engine.surroundings.committed(entity, made)

    def _send(self, answers: Answers) -> None:
        for address, its_answers in answers.items():
            self._outbox.answer(address, its_answers)
        answers.clear()
