"""Messages to and from Avro's single-object encoding."""

from io import BytesIO
from typing import Any

import msgspec
from fastavro import schemaless_reader, schemaless_writer

from headrace_schemas.catalog import MAGIC, PREFIX_BYTES, Layout, layout_of, layouts
from headrace_schemas.converters import Way, converter
from headrace_schemas.errors import Code, HeadraceError, Refused, invalid
from headrace_schemas.limits import COMMAND_BYTES, exceeded
from headrace_schemas.messages import AnyEvent, Command, Event, Fact, Record, Reply


def encode(reply: Reply) -> bytes:
    return _write(type(reply), converter(type(reply), Way.DUMP)(reply))


def encode_event(event: AnyEvent) -> bytes:
    header = msgspec.structs.asdict(event)
    body = header.pop("body")
    cls: type[Record] = type(body)
    fields = converter(cls, Way.DUMP)(body)
    fields["header"] = header
    return _write(cls, fields)


def encode_command(command: Command, limit: int = COMMAND_BYTES) -> bytes:
    """Raises `Refused` for a command that breaks a field's rule or a limit."""
    try:
        raw = _write(type(command), converter(type(command), Way.DUMP_CHECKED)(command))
    except (msgspec.ValidationError, OverflowError, TypeError, UnicodeError) as error:
        raise invalid(str(error)) from None
    if len(raw) > limit:
        raise exceeded("the command", len(raw), limit, "bytes")
    return raw


def decode(raw: bytes) -> Any:
    """An `Event` or a `Reply` that Headrace wrote. Raises `UNSUPPORTED` for a later release's."""
    layout = _layout(raw)
    fields = converter(layout.cls, Way.LOAD)(_read(layout, raw))
    if issubclass(layout.cls, Fact):
        return Event(**fields["header"], body=msgspec.convert(fields, layout.cls))
    return msgspec.convert(fields, layout.cls)


def type_of(raw: bytes) -> type[Record]:
    """Reads the header alone. Raises as `decode` does for a later release's message."""
    return _layout(raw).cls


def decode_command(raw: bytes, limit: int = COMMAND_BYTES) -> Command:
    """Raises `Refused`, and nothing else, whatever the bytes are."""
    if len(raw) > limit:
        raise exceeded("the command", len(raw), limit, "bytes")
    layout = _layout(raw)
    if not issubclass(layout.cls, Command):
        raise invalid(f"{layout.cls.__name__} is not a command")
    try:
        fields = converter(layout.cls, Way.LOAD_CHECKED)(_read(layout, raw))
        return msgspec.convert(fields, layout.cls)
    except HeadraceError:
        raise
    except Exception as error:  # fastavro's errors on damaged bytes share no base class
        raise invalid(f"not a valid {layout.cls.__name__}: {error}") from None


def _write(cls: type[Record], fields: dict[str, Any]) -> bytes:
    layout, out = layout_of(cls), BytesIO()
    out.write(layout.prefix)
    schemaless_writer(out, layout.written, fields)
    return out.getvalue()


def _layout(raw: bytes) -> Layout:
    if layout := layouts().get(raw[:PREFIX_BYTES]):
        return layout
    if len(raw) < PREFIX_BYTES or not raw.startswith(MAGIC):
        raise invalid("the message is not in Avro's single-object encoding")
    unknown = raw[len(MAGIC) : PREFIX_BYTES].hex()
    raise Refused(Code.UNSUPPORTED, f"this release has no schema {unknown}: upgrade Headrace")


def _read(layout: Layout, raw: bytes) -> Any:
    source = BytesIO(raw)
    source.seek(PREFIX_BYTES)
    fields = schemaless_reader(source, layout.written, layout.current)
    if source.tell() != len(raw):
        raise ValueError("bytes follow the record")
    return fields
