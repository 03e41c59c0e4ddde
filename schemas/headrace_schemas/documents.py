"""JSON values that Kafka, PostgreSQL and every reader can hold exactly."""

import math
from typing import Any

import msgspec

from headrace_schemas.errors import invalid
from headrace_schemas.fields import check_text
from headrace_schemas.limits import DOCUMENT_BYTES, JSON_DEPTH, exceeded

_INTEGER_BITS = 4096

dump = msgspec.json.Encoder().encode
load = msgspec.json.Decoder().decode


def dump_checked(value: Any, what: str = "a document", limit: int = DOCUMENT_BYTES) -> bytes:
    """The JSON text of a caller's Python value, or a refusal that says what is wrong with it."""
    try:
        text = dump(value)
        # The encoder writes NaN as null and a set as a list; a round trip exposes both.
        faithful = load(text) == value
    except (TypeError, ValueError, RecursionError):
        faithful = False
    if not faithful:
        _walk(value, what, 0)
        try:
            text = dump(value)  # tuples differ from lists only to Python
        except TypeError as error:
            raise invalid(f"{what} is not JSON: {error}") from None
    _check(text, value, what, limit)
    return text


def load_checked(text: str | bytes, what: str = "a document") -> Any:
    try:
        value = load(text)
    except (ValueError, RecursionError) as error:
        raise invalid(f"{what} is not JSON: {error}") from None
    # Numbers can grow when written again (1e9), so the limit is on our own text.
    _check(dump(value), value, what, DOCUMENT_BYTES)
    return value


def check_size(value: Any, what: str = "the document") -> None:
    """Refuses a value that was built from valid parts but has grown too large or deep."""
    _check(dump(value), value, what, DOCUMENT_BYTES)


def _check(text: bytes, value: Any, what: str, limit: int) -> None:
    if len(text) > limit:
        raise exceeded(what, len(text), limit, "bytes")
    if b"\\u0000" in text or text.count(b"[") + text.count(b"{") > JSON_DEPTH:
        _walk(value, what, 0)


def _walk(value: Any, what: str, depth: int) -> None:
    if isinstance(value, str):
        check_text(value, what)
    elif isinstance(value, dict | list | tuple):
        if depth == JSON_DEPTH:
            raise exceeded(what, depth + 1, JSON_DEPTH, "or more levels of nesting")
        if isinstance(value, dict):
            for key in value:
                if not isinstance(key, str):
                    raise invalid(f"{what} has the key {key!r}; JSON keys are text")
                check_text(key, what)
            value = value.values()
        for item in value:
            _walk(item, what, depth + 1)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise invalid(f"{what} holds {value}, which is not a JSON number")
    elif isinstance(value, int):
        if value.bit_length() > _INTEGER_BITS:
            raise exceeded(f"an integer in {what}", value.bit_length(), _INTEGER_BITS, "bits")
    elif value is not None:
        raise invalid(f"{what} holds a {type(value).__name__}, which is not JSON")
