"""The public surface, one fact a line. A later release may add lines, and must keep them all."""

import enum
import inspect
import typing
from functools import cached_property
from pathlib import Path

import msgspec
import typer

import headrace
from headrace.cli import COMMANDS, build
from headrace_client.operations import Domain
from headrace_gateway import app, openapi
from headrace_gateway.gate import Gate
from headrace_gateway.settings import GatewaySettings
from headrace_projections.domains import built_in
from headrace_projections.generations import STATUS_COLUMNS, STATUS_VIEW
from headrace_schemas.environment import variable
from headrace_schemas.messages import Event
from headrace_schemas.public import INTERNAL, envelope
from tests.contracts.reference import SETTINGS

RECORD = Path(__file__).with_name("surface.txt")


def _signature(name, function):
    yield f"{name}()"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD and typing.get_args(parameter.annotation):
            (options,) = typing.get_args(parameter.annotation)
            yield from (f"{name}({option}=)" for option in options.__annotations__)
        elif parameter.name != "self":
            at = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({at}{parameter.name}{default})"


def _classes(annotation):
    """The classes of ours that a caller gets hold of through this type."""
    cls = typing.get_origin(annotation) or annotation
    if isinstance(cls, type) and cls.__module__.startswith("headrace"):
        yield cls
    for argument in typing.get_args(annotation):
        yield from _classes(argument)


def _members(cls, reached):
    name = cls.__name__
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in cls)
        return
    for field in msgspec.structs.fields(cls) if issubclass(cls, msgspec.Struct) else ():
        if f"{name}.{field.name}" not in INTERNAL:
            yield f"{name}.{field.name}"
            reached += _classes(field.type)
    ours = {a for base in cls.__mro__ if base.__module__.startswith("headrace") for a in vars(base)}
    constructed = name in headrace.__all__ and name not in (
        "Pipeline",
        "Watch",
        "IdSequence",
        "HeldLease",
    )
    for attribute in ours:
        if attribute.startswith("_") and not (attribute == "__init__" and constructed):
            continue
        member = getattr(cls, attribute)
        if isinstance(member, cached_property | property):
            yield f"{name}.{attribute}"
            getter = getattr(member, "func", None) or member.fget
            reached += [
                c for c in _classes(getter.__annotations__["return"]) if issubclass(c, Domain)
            ]
        elif inspect.isfunction(member):
            yield from _signature(f"{name}.{attribute}", member)
            if issubclass(cls, Domain):
                reached += _classes(inspect.signature(member).return_annotation)


def _python():
    reached, seen = [getattr(headrace, name) for name in headrace.__all__], set()
    yield from (f"headrace.{name}" for name in headrace.__all__)
    yield from (
        f"HeadraceError.{name}" for name in vars(headrace.Refused(headrace.Code.NOT_FOUND, ""))
    )
    while reached:
        if (cls := reached.pop()) not in seen:
            seen.add(cls)
            yield from _members(cls, reached)


def _commands(name, command):
    yield name
    for parameter in command.params:
        yield from (f"{name} {option}" for option in (*parameter.opts, *parameter.secondary_opts))
    for verb, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {verb}", inner)


def _routes():
    gate = Gate(headrace.AsyncClient(kafka="never connected"), GatewaySettings())
    document = openapi.document(app.build(gate).app)
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            yield f"{method.upper()} {path}"
            for (scheme,) in route["security"]:
                credential = document["components"]["securitySchemes"][scheme]
                yield f"{method.upper()} {path} {credential['in']} {credential['name']}"
            for parameter in route.get("parameters", ()):
                yield f"{method.upper()} {path} {parameter['in']} {parameter['name']}"
    for name, schema in document["components"]["schemas"].items():
        yield from (f"http {name}.{field}" for field in schema.get("properties", ()))


def lines():
    program = typer.main.get_command(build([name for part in COMMANDS.values() for name in part]))
    views = [view for projection in built_in() for view in projection.views.items()]
    return {
        *_python(),
        *_commands("$ headrace", program),
        *_routes(),
        *(f"stream {name}" for name in envelope(Event("", "", "", 1, 1, "", "", 0, None))),
        *(f"view {STATUS_VIEW}: {name}" for name in STATUS_COLUMNS),
        *(variable(name) for cls in SETTINGS for name in cls.__struct_fields__),
        *(
            f"view {name} {place}: {column.name}"
            for name, query in views
            for place, column in enumerate(query.selected_columns)
        ),
    }


def recorded():
    return set(RECORD.read_text().splitlines()) if RECORD.exists() else set()


def record():
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | lines())))
