"""Decides one record at a time into the open batch. It writes nothing to Kafka or to disk."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from headrace_log.partitioning import key_on, partition_of
from headrace_log.scanner import Stored
from headrace_log.topics import Topic
from headrace_schemas import codec, protocol
from headrace_schemas.errors import Code, HeadraceError, Refused, Unavailable
from headrace_schemas.fields import SECOND, clean_text
from headrace_schemas.keys import Key
from headrace_schemas.limits import COMMAND_BYTES, EVENT_BYTES, exceeded
from headrace_schemas.messages import AnyEvent, Command, Done, Event, Refusal, Reply
from headrace_schemas.protocol import Answer, Barrier, BarrierReached, Checkpoint, DeadLetter, Tick
from headrace_schemas.settings import CopySettings
from headrace_streams.deciders.base import PARKED, ROOT, Decider, Decision, Row, Verdict
from headrace_streams.runtime import receipts
from headrace_streams.runtime.batch import Batch
from headrace_streams.runtime.clock import Clock
from headrace_streams.runtime.intake import Request
from headrace_streams.runtime.journal import Journal, Outgoing
from headrace_streams.runtime.receipts import Receipt
from headrace_streams.runtime.state import Head, State, split_row_key
from headrace_streams.runtime.surroundings import PartitionSurroundings
from headrace_streams.runtime.timers import row_of

CLOCK_CAP_US = 300 * SECOND
TIMER = "timer"

logger = logging.getLogger("headrace.processor")


class Engine:
    """`OSError` and `MemoryError` pass through: a failure of the machine is no decision."""

    def __init__(
        self,
        journal: Journal,
        state: State,
        deciders: Mapping[str, Decider[Any]],
        clock: Clock,
        checkpoint: Checkpoint,
        inherited_end: int,
    ) -> None:
        self._state, self._deciders, self._clock = state, deciders, clock
        self._partition, self._partitions = journal.partition, journal.log.partitions
        self.surroundings = PartitionSurroundings(journal, state, clock)
        self.offset, self.now = checkpoint.command_offset, checkpoint.now
        self.number = checkpoint.event_number
        self.inherited_end = inherited_end  # an earlier owner may have answered up to here
        self.batch = Batch()

    def take(self, record: Stored) -> bool:
        """False means not yet: commit the batch or let time pass, and offer the record again."""
        if record.offset < self.offset:
            return True
        batch = self.batch
        if batch.full:
            return False
        request = Request(record)
        appended = record.timestamp * 1000
        now = max(self.now, appended, min(request.sent_at or 0, appended + CLOCK_CAP_US))
        if now > self.now and now > (cap := self._clock.wall_us() + CLOCK_CAP_US):
            if record.offset < self.inherited_end:
                return False  # it must be decided as it may have been answered
            if not batch.capped:
                logger.error("the log's clock is %d s past this host's cap", (now - cap) // SECOND)
            now, batch.tainted, batch.capped = max(self.now, cap), True, batch.capped + 1
        self.now = now
        if batch.opened is None:
            batch.opened = self._clock.monotonic()
        self.surroundings.begin(appended, batch)
        while timer := self._state.timers.first(now):
            if batch.full:
                return False
            self._wake(timer, record)
        batch.decisions += 1
        try:
            self._answer(request, *request.open(self._partition, self._partitions))
        except Refused as error:
            self._bury(record, request.command_id, error)
            self._reply(request.address, request.tag, codec.encode(Refusal.of(error)))
        self.offset = record.offset + 1
        return True

    def _answer(self, request: Request, key: Key, command: Command) -> None:
        if isinstance(command, Tick):
            return
        if isinstance(command, Barrier):
            reached = codec.encode(BarrierReached(self.number))
            self.batch.urgent |= bool(self.batch.events)
            self._reply(request.address, request.tag, reached, early=True)
            return
        if (decider := self._deciders.get(key.kind)) is None:
            raise Refused(Code.UNSUPPORTED, f"this release cannot decide for a {key.kind}")
        if command.READ_ONLY or request.sent_at is not None:  # a follow-up comes exactly once
            reply, _ = self._decide(request, key, command, decider)
        else:
            reply = self._decide_once(request, key, command, decider)
        if reply is not None:
            self._reply(request.address, request.tag, reply, early=decider.answers_early)

    def _decide_once(
        self, request: Request, key: Key, command: Command, decider: Decider[Any]
    ) -> bytes | None:
        entity = request.record.key or b""
        digest = blake2b(request.record.value or b"", digest_size=12).digest()
        try:
            place, receipt = receipts.find(self._state, entity, request.command_id, self.now)
        except Refused as error:
            return codec.encode(Refusal.of(error))
        if receipt and receipt.digest != digest:
            message = f"the idempotency key {request.command_id!r} was used for another request"
            return codec.encode(Refusal.of(Refused(Code.IDEMPOTENCY_MISMATCH, message)))
        if receipt and not receipt.parked:
            return receipt.reply or self.surroundings.encoded_version(key, receipt.version)
        reply, version = (None, 0) if receipt else self._decide(request, key, command, decider)
        if reply is None:
            self._keep(place, Receipt(digest, address=request.address, tag=request.tag))
        elif version > 0:
            self._keep(place, Receipt(digest, version=version))
        elif version == 0 or protocol.generated_at_us(request.command_id):
            self._keep(place, Receipt(digest, reply))
        return reply

    def _decide(
        self, request: Request, key: Key, command: Command, decider: Decider[Any]
    ) -> tuple[bytes | None, int]:
        """The reply (None if parked), and the version that it is: 0 for none, -1 to try again."""
        entity = request.record.key or b""
        head = self._state.head(key.kind, entity)
        decision = self._begin(key, head, request.command_id, command.source)
        try:
            verdict = decider.decide(decision, command)
            assert not (command.READ_ONLY and decision.events), "a read made events"
            return self._accept(decision, head, verdict, request.trace)
        except (OSError, MemoryError):
            raise
        except HeadraceError as refusal:
            error = refusal
            if request.sent_at is not None:  # nobody else would hear of it
                self._bury(request.record, request.command_id, error)
        except Exception as bug:
            error = self._bug(request.record, request.command_id, key, bug)
        return codec.encode(Refusal.of(error)), -1 if isinstance(error, Unavailable) else 0

    def _wake(self, timer: bytes, record: Stored) -> None:
        self.batch.decisions += 1
        key, part = split_row_key(row_of(timer))
        head = self._state.head(key.kind, key.encode())
        decision = self._begin(key, head, TIMER, TIMER)
        try:
            self._deciders[key.kind].wake(decision, part)
            row = decision.root if part == ROOT else decision.part(part, Row)
            due = None if row is None else row.due()
            assert due is None or due > self.now, "the row is still due"
            self._accept(decision, head, None, [])
        except (OSError, MemoryError):
            raise
        except Exception as bug:
            self._bug(Stored(record.offset, 0, key.encode(), b"", ()), TIMER, key, bug)
        self._state.stage({timer: None}, self.batch.rows)  # left in place, it would spin

    def _begin(self, key: Key, head: Head[Any], command_id: str, source: str) -> Decision[Any]:
        known = (head.root, head.sequence, self.number, self.now, command_id, source)
        return Decision(self._deciders[key.kind], self.surroundings, key, *known)

    def _accept(
        self, decision: Decision[Any], head: Head[Any], verdict: Verdict, trace: list[Any]
    ) -> tuple[bytes | None, int]:
        key, batch, decider = decision.key, self.batch, self._deciders[decision.key.kind]
        entity = key.encode()
        encoded = {id(event): _encode(event) for event in decision.events}
        versions = [decider.version_of(event) for event in decision.events]
        reply = (
            None if verdict is PARKED else encoded.get(id(verdict)) or _encode(verdict or Done())
        )
        version = decider.version_of(verdict) if isinstance(verdict, Event) else None
        answers = [
            (i, encoded.get(id(answer)) or _encode(answer)) for i, answer in decision.answers
        ]
        follow_ups = self._address(decision, trace) if decision.follow_ups else ()
        if decision.events:
            new = Head(decision.sequence, head.index, decision.root)
            rows = self._state.rows_of(key.kind, entity, head, new, decision.changes)
            # Nothing from here on can fail by a decider's fault, so a decision is kept whole.
            self._state.stage(rows, batch.rows)
            self.number += len(decision.events)
            if key.kind == CopySettings.KIND:
                self.surroundings.refresh_settings()
        headers = [(protocol.KIND_HEADER, key.kind), *trace]
        for raw, made in zip(encoded.values(), versions, strict=True):
            if made:
                batch.versions.append((entity, made, len(batch.events)))
                self.surroundings.made(entity, made, raw)
            batch.events.append(
                Outgoing(Topic.EVENTS, self._partition, entity, raw, headers, self.now // 1000)
            )
            batch.size += len(raw)
        for follow_up in follow_ups:
            self._send(follow_up)
        for command_id, answer in answers:
            self._unpark(entity, command_id, answer)
        return reply, version or 0

    def _address(self, decision: Decision[Any], trace: list[Any]) -> list[Outgoing]:
        sent = (protocol.FOLLOW_UP_HEADER, str(self.now))
        headers = [(protocol.ID_HEADER, decision.command_id), sent, *trace]
        count, records = self._partitions, []
        for target, command in decision.follow_ups:
            value = codec.encode_command(command, EVENT_BYTES)
            for key in (
                [target] if target else [key_on(p, count, command.KIND) for p in range(count)]
            ):
                key.check(command)
                raw = key.encode()
                records.append(
                    Outgoing(Topic.COMMANDS, partition_of(raw, count), raw, value, headers)
                )
        return records

    def _unpark(self, entity: bytes, command_id: str, reply: bytes) -> None:
        with suppress(Refused):  # too old: its caller is long gone
            place, receipt = receipts.find(self._state, entity, command_id, self.now)
            if receipt and receipt.parked:
                self._keep(place, Receipt(receipt.digest, reply))
                self._reply(receipt.address, receipt.tag, reply)

    def _keep(self, place: bytes, receipt: Receipt) -> None:
        batch, raw = self.batch, receipt.encode()
        self._state.pending[place] = batch.rows[place] = batch.receipts[place] = raw
        batch.size += len(raw)

    def _reply(self, address: bytes | None, tag: str, reply: bytes, early: bool = False) -> None:
        if address:
            batch = self.batch
            (batch.early if early else batch.late)[address].append(Answer(tag, reply))
            batch.urgent |= not early
            batch.size += len(reply)

    def _send(self, record: Outgoing) -> None:
        self.batch.others.append(record)
        self.batch.size += len(record.value or b"")
        self.batch.urgent = True

    def _bug(self, record: Stored, command_id: str, key: Key, bug: Exception) -> Refused:
        logger.error("the decider of %r failed", key, exc_info=bug)
        self.batch.tainted = True  # another run might not fail
        error = Refused(Code.INTERNAL_ERROR, f"the {key.kind} decider raised {bug!r:.500}")
        self._bury(record, command_id, error)
        return error

    def _bury(self, record: Stored, command_id: str, error: HeadraceError) -> None:
        logger.warning("dead letter at %d:%d: %s", self._partition, record.offset, error)
        key, value = record.key or b"", record.value or b""
        cut = len(key) > 4096 or len(value) > COMMAND_BYTES
        cause = (error.code.value, clean_text(error.message), clean_text(command_id))
        letter = DeadLetter(
            self._partition, record.offset, self.now, *cause, key[:4096], value[:COMMAND_BYTES], cut
        )
        self._send(Outgoing(Topic.DEAD_LETTERS, self._partition, letter.key, codec.encode(letter)))


def _encode(message: Reply | AnyEvent) -> bytes:
    raw = codec.encode_event(message) if isinstance(message, Event) else codec.encode(message)
    if len(raw) > EVENT_BYTES:
        raise exceeded("the result", len(raw), EVENT_BYTES, "bytes")
    return raw
