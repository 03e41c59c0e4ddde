"""Every message type, and every schema that any release has written, by fingerprint."""

import importlib
import json
import pkgutil
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

import headrace_schemas
from headrace_schemas.avro import schema_of
from headrace_schemas.messages import Command, Fact, Record, Reply

SCHEMAS = Path(__file__).parent / "avsc"
EARLIER_SCHEMAS = SCHEMAS / "earlier"
MAGIC = b"\xc3\x01"
PREFIX_BYTES = 10


class Layout:
    """How one schema's bytes map to today's class. A process parses only those that it meets."""

    def __init__(self, cls: type[Record], earlier: Any = None) -> None:
        self.cls, self.schema = cls, earlier or schema_of(cls)
        self.prefix = prefix_of(self.schema)  # Avro's single-object header
        self.current = fastavro.parse_schema(schema_of(cls)) if earlier else None

    @cached_property
    def written(self) -> Any:
        """Today's leaves JSON text as bytes, which is what the JSON parser takes and gives."""
        return fastavro.parse_schema(self.schema if self.current else schema_of(self.cls, "bytes"))


def prefix_of(schema: Any) -> bytes:
    return MAGIC + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


@cache
def layout_of(cls: type[Record]) -> Layout:
    return Layout(cls)


def message_types() -> list[type[Record]]:
    for module in pkgutil.walk_packages(headrace_schemas.__path__, "headrace_schemas."):
        importlib.import_module(module.name)
    return [cls for family in (Command, Fact, Reply) for cls in _leaves(family)]


def _leaves(base: type[Record]) -> Iterator[type[Record]]:
    """A class with subclasses only lends them fields."""
    for cls in base.__subclasses__():
        yield from _leaves(cls) if cls.__subclasses__() else [cls]


@cache
def layouts() -> dict[bytes, Layout]:
    by_name = {cls.__name__: layout_of(cls) for cls in message_types()}
    found = {layout.prefix: layout for layout in by_name.values()}
    for path in EARLIER_SCHEMAS.glob("*.avsc"):
        schema = json.loads(path.read_bytes())
        earlier = Layout(by_name[schema["name"]].cls, schema)
        found.setdefault(earlier.prefix, earlier)
    return found
