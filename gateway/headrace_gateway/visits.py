"""What is known of one request, below the framework."""

import codecs
import os
import re
from functools import cache
from itertools import count
from typing import Any, TypeVar

import msgspec

from headrace_gateway.callers import Caller
from headrace_schemas.errors import invalid
from headrace_schemas.limits import exceeded

T = TypeVar("T")

_REQUEST_ID = re.compile(rb"[!-~]{1,200}")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_RUN, _NUMBERS = os.urandom(6).hex(), count(1)


class Visit:
    __slots__ = ("address", "caller", "headers", "held_bytes", "held_slot", "request_id", "status")

    def __init__(self, scope: Any) -> None:
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.address: str = scope["client"][0] if scope["client"] else ""
        given = self.headers.get(b"x-request-id")
        echo = given and _REQUEST_ID.fullmatch(given)
        self.request_id = echo[0].decode() if echo else f"{_RUN}-{next(_NUMBERS)}"
        self.caller: Caller | None = None
        self.held_slot, self.held_bytes, self.status = False, 0, 0

    def header(self, name: bytes) -> str | None:
        try:
            return None if (value := self.headers.get(name)) is None else value.decode()
        except UnicodeDecodeError:
            raise invalid(f"the header {name.decode()} is not UTF-8") from None

    @property
    def traceparent(self) -> str | None:
        """A malformed one is ignored, as the W3C asks."""
        value = self.headers.get(b"traceparent")
        return value.decode() if value and _TRACEPARENT.fullmatch(value) else None

    def announced_bytes(self, limit: int) -> int:
        """The most that the body can have. Refuses one that is too large before it is read."""
        if b"transfer-encoding" in self.headers:
            return limit
        if (size := int(self.headers.get(b"content-length", 0))) > limit:
            raise exceeded("the request's body", size, limit, "bytes")
        return size


async def read_body(receive: Any, limit: int) -> bytes:
    """The server closes a connection whose body is too slow, which ends this too."""
    chunks, size = [], 0
    while (message := await receive())["type"] == "http.request":
        chunks.append(message["body"])
        if (size := size + len(chunks[-1])) > limit:
            raise exceeded("the request's body", size, limit, "bytes")
        if not message.get("more_body"):
            return b"".join(chunks)
    raise invalid("the connection closed before the body's end")


def parse(body: bytes, shape: type[T], what: str = "the body") -> T:
    try:
        return _decoder(shape).decode(body.removeprefix(codecs.BOM_UTF8))  # type: ignore[no-any-return]
    except (ValueError, RecursionError) as error:
        raise invalid(f"{what} is not valid: {error}") from None


_decoder: Any = cache(msgspec.json.Decoder)
