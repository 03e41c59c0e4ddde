"""Derives a self-contained Avro schema from a message's Struct."""

import inspect
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec

from headrace_schemas import documents
from headrace_schemas.fields import JSON_RULE, NAME_RULE
from headrace_schemas.messages import Fact, Record

NAMESPACE = "headrace"
_SCALARS = {str: "string", int: "long", float: "double", bool: "boolean", bytes: "bytes"}
_EVENT_HEADER = {
    "type": "record",
    "name": "EventHeader",
    "doc": "The entity, the event's number within it and within its partition, and its cause.",
    "fields": [
        {"name": "workspace", "type": "string"},
        {"name": "kind", "type": "string"},
        {"name": "id", "type": "string"},
        {"name": "sequence", "type": "long"},
        {"name": "number", "type": "long"},
        {"name": "command_id", "type": "string"},
        {"name": "source", "type": "string"},
        {"name": "time_us", "type": "long"},
    ],
}


class Shape(NamedTuple):
    """A field's type: `form` is json, name, optional, array, map, record or an Avro scalar."""

    form: str
    inner: Any = None


def shape_of(annotation: Any) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        if JSON_RULE in arguments[1:]:
            return Shape("json")
        return Shape("name") if NAME_RULE in arguments[1:] else shape_of(arguments[0])
    if origin in (Union, UnionType) and len(arguments) == 2 and arguments[1] is NoneType:
        return Shape("optional", shape_of(arguments[0]))
    if origin is list or (origin is tuple and arguments[1:] == (...,)):
        return Shape("array", shape_of(arguments[0]))
    if origin is dict:
        return Shape("map", (shape_of(arguments[0]), shape_of(arguments[1])))
    if annotation in _SCALARS:
        return Shape(_SCALARS[annotation])
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return Shape("string")
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return Shape("record", annotation)
    raise TypeError(f"{annotation} has no Avro form")


def schema_of(cls: type[Record], json: str = "string") -> dict[str, Any]:
    """`json` is the Avro type of JSON text. On the wire, `bytes` is the same as `string`."""
    schema = _record(cls, set(), json)
    if issubclass(cls, Fact):
        schema["fields"].insert(0, {"name": "header", "type": _EVENT_HEADER})
    return {"namespace": NAMESPACE, **schema}


def _record(cls: type[Record], defined: set[type], json: str) -> dict[str, Any]:
    defined.add(cls)
    fields = []
    for field in msgspec.structs.fields(cls):
        shape = shape_of(field.type)
        entry = {"name": field.name, "type": _type(shape, defined, json)}
        if not field.required:
            factory = field.default_factory
            default = field.default if factory is msgspec.NODEFAULT else factory()
            if shape.form == "json":
                default = documents.dump(default).decode()
            entry["default"] = documents.load(documents.dump(default))
            if shape.form == "optional" and default is not None:
                raise TypeError(f"{cls.__name__}.{field.name} can only default to None")
        if shape.form == "json":
            entry["doc"] = "JSON text"
        fields.append(entry)
    doc = " ".join(inspect.cleandoc(cls.__doc__ or "").split())
    return {"type": "record", "name": cls.__name__, "doc": doc, "fields": fields}


def _type(shape: Shape, defined: set[type], json: str) -> Any:
    match shape.form:
        case "json":
            return json
        case "name":
            return "string"
        case "optional":
            return ["null", _type(shape.inner, defined, json)]
        case "array":
            return {"type": "array", "items": _type(shape.inner, defined, json)}
        case "map":
            return {"type": "map", "values": _type(shape.inner[1], defined, json)}
        case "record":
            return (
                shape.inner.__name__
                if shape.inner in defined
                else _record(shape.inner, defined, json)
            )
    return shape.form
