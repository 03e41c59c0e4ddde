"""Turns a record of the commands topic, which anybody may have written, into a request."""

import re
from typing import Any

from headrace_log.partitioning import partition_of
from headrace_log.scanner import Stored
from headrace_schemas import codec, protocol
from headrace_schemas.errors import Code, Refused
from headrace_schemas.fields import check_name
from headrace_schemas.keys import Key
from headrace_schemas.limits import COMMAND_BYTES, EVENT_BYTES, NAME_BYTES
from headrace_schemas.messages import Command

_TRACE = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


class Request:
    """The headers are read leniently, so that even an unreadable command can be answered."""

    __slots__ = ("address", "command_id", "record", "sent_at", "tag", "trace")

    def __init__(self, record: Stored) -> None:
        headers: dict[str, Any] = dict(record.headers)
        self.record = record
        self.command_id = _text(headers.get(protocol.ID_HEADER))
        self.tag = _text(headers.get(protocol.TAG_HEADER)) or self.command_id
        address = headers.get(protocol.REPLY_HEADER)
        self.address: bytes | None = address if address and len(address) <= NAME_BYTES else None
        trace = headers.get(protocol.TRACE_HEADER)
        traced = trace and _TRACE.fullmatch(trace)
        self.trace: list[tuple[str, Any]] = [(protocol.TRACE_HEADER, trace)] if traced else []
        sent = headers.get(protocol.FOLLOW_UP_HEADER)
        self.sent_at = int(sent) if sent and sent.isdigit() and len(sent) < 19 else None

    def open(self, partition: int, partitions: int) -> tuple[Key, Command]:
        """Raises `Refused` for anything that a decider must not see."""
        raw_key = self.record.key or b""
        limit = COMMAND_BYTES if self.sent_at is None else EVENT_BYTES
        command = codec.decode_command(self.record.value or b"", limit)
        check_name(self.command_id, f"the `{protocol.ID_HEADER}` header")
        key = Key.decode(raw_key)
        key.check(command)
        if (owner := partition_of(raw_key, partitions)) != partition:
            raise Refused(
                Code.WRONG_PARTITION,
                f"the key belongs on partition {owner}, not {partition}: partition with murmur2",
            )
        return key, command


def _text(value: bytes | None) -> str:
    return value[: NAME_BYTES + 1].decode(errors="backslashreplace") if value else ""
