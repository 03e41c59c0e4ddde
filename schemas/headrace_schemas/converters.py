"""Compiles, for each Struct, the conversion to and from the dicts that fastavro handles.

Events and replies are our own, and take the short way. Commands take the checked way, at
the client and again at the processor: fastavro alone would write `1.5` as `1`.
"""

import math
from collections.abc import Callable
from enum import Enum
from functools import cache, partial
from typing import Any

import msgspec

from headrace_schemas import documents
from headrace_schemas.avro import Shape, shape_of
from headrace_schemas.errors import invalid
from headrace_schemas.fields import check_name, check_text
from headrace_schemas.messages import Record

Convert = Callable[[Any], Any]


class Way(Enum):
    DUMP = "dump"
    DUMP_CHECKED = "dump checked"
    LOAD = "load"
    LOAD_CHECKED = "load checked"


def _finite(number: float, what: str) -> float:
    if not math.isfinite(number):
        raise invalid(f"{what} must be finite, not {number}")
    return number


_CHECKS: dict[str, Callable[..., Any]] = {
    "name": check_name,
    "string": check_text,
    "double": _finite,
}
_LEAVES: dict[Way, dict[str, Callable[..., Any]]] = {
    Way.DUMP: {"json": lambda value, what: documents.dump(value).decode()},
    Way.LOAD: {"json": lambda text, what: documents.load(text)},
    Way.DUMP_CHECKED: {
        "json": lambda value, what: documents.dump_checked(value, what).decode(),
        **_CHECKS,
    },
    Way.LOAD_CHECKED: {"json": documents.load_checked, **_CHECKS},
}


@cache
def converter(cls: type[Record], way: Way) -> Convert:
    """Struct to dict when dumping; dict to the dict that `msgspec.convert` takes when loading."""
    steps = [
        (field.name, step)
        for field in msgspec.structs.fields(cls)
        if (step := _compile(shape_of(field.type), way, f"`{field.name}`"))
    ]
    dumping, typed = way in (Way.DUMP, Way.DUMP_CHECKED), way is Way.DUMP_CHECKED
    as_dict = msgspec.structs.asdict

    def convert(value: Any) -> Any:
        fields = as_dict(value) if dumping else value
        if typed:
            msgspec.convert(fields, cls)
        for name, step in steps:
            fields[name] = step(fields[name])
        return fields

    return convert


def _compile(shape: Shape, way: Way, what: str) -> Convert | None:
    """None where a value passes unchanged."""
    if shape.form == "record":
        return converter(shape.inner, way)
    if shape.form == "map":
        keys, values = (_compile(inner, way, what) or _same for inner in shape.inner)
        return lambda entries: {keys(key): values(value) for key, value in entries.items()}
    if shape.form not in ("optional", "array"):
        leaf = _LEAVES[way].get(shape.form)
        return partial(leaf, what=what) if leaf else None
    if (inner := _compile(shape.inner, way, what)) is None:
        return None
    if shape.form == "optional":
        return lambda value: None if value is None else inner(value)
    return lambda items: [inner(item) for item in items]


def _same(value: Any) -> Any:
    return value
