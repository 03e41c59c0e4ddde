"""A workflow's definition from YAML 1.2, JSON or WfFormat. A fault is refused with its place."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import StringIO
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from headrace_schemas.errors import Refused, invalid
from headrace_schemas.limits import JSON_DEPTH
from headrace_schemas.workflows.definitions import misplaced

_TAG = "tag:yaml.org,2002:"
_MAX_VALUES = 2_000_000  # aliases can make a short file stand for a huge one
# YAML 1.2's core schema
_INTEGER = re.compile(r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+")
_FLOAT = re.compile(
    r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)


class _Resolver(VersionedResolver):
    """ruamel.yaml takes YAML 1.1's `2026_03_07` and `0b11` for numbers in YAML 1.2 too."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        if kind is not ScalarNode or not implicit[0] or self.processing_version == (1, 1):
            return tag
        if _INTEGER.fullmatch(value):
            return Tag(suffix=f"{_TAG}int")
        if _FLOAT.fullmatch(value):
            return Tag(suffix=f"{_TAG}float")
        return self.DEFAULT_SCALAR_TAG if tag in (f"{_TAG}int", f"{_TAG}float") else tag


class _Constructor(SafeConstructor):
    """Gives only what JSON has: a date, and any plain key, stay the text that was written."""

    def flatten_mapping(self, node: Any) -> Any:
        if node.merge is None:  # else it is flat already, and holds the keys that it overrides
            keys = [key for key, _ in node.value if isinstance(key, ScalarNode)]
            for key in keys:
                if key.tag != f"{_TAG}merge":
                    key.tag = f"{_TAG}str"
            _refuse_duplicates(keys)
        return super().flatten_mapping(node)


def _refuse_duplicates(keys: list[ScalarNode]) -> None:
    """ruamel.yaml does not look for them in a mapping that merges another, or is merged."""
    seen = set()
    for key in keys:
        if (key.tag, key.value) in seen:
            problem = f'found duplicate key "{key.value}"'
            raise ConstructorError(problem=problem, problem_mark=key.start_mark)
        seen.add((key.tag, key.value))


for _name in ("timestamp", "value", "merge"):
    _Constructor.add_constructor(_TAG + _name, _Constructor.construct_yaml_str)


class _Representer(SafeRepresenter):
    def represent_str(self, data: str) -> Any:
        plain = all(line.isprintable() for line in data.split("\n"))
        block = plain and "\n" in data.rstrip() and not data[0].isspace()
        style = "|" if block else None if data.isprintable() else '"'
        if _FLOAT.fullmatch(data):
            style = "'"
        return self.represent_scalar(f"{_TAG}str", data, style=style)


_Representer.add_representer(str, _Representer.represent_str)


class _Task(msgspec.Struct):
    id: str
    parents: list[str] = []
    children: list[str] = []


class _Specification(msgspec.Struct):
    tasks: list[_Task]


class _Instance(msgspec.Struct):
    specification: _Specification


class _WfFormat(msgspec.Struct):
    name: str
    workflow: _Instance
    description: str = ""


def read_definition(path: Path, *, handler: str | None = None) -> dict[str, Any]:
    """A `.json` file is JSON and any other YAML. `handler` runs the nodes of a WfFormat file."""
    raw = path.read_bytes()
    with placed(path):
        document = _parse(raw, path.suffix.lower() == ".json")
        if not isinstance(document, dict):
            raise invalid("it must hold one mapping, with `name` and `nodes`")
        if "schemaVersion" in document and "workflow" in document:
            return _from_wfformat(document, handler)
        if handler is not None:
            raise invalid("--handler is for WfFormat; this file's nodes name their own")
        return document


@contextmanager
def placed(path: Path) -> Iterator[None]:
    """Adds the file, and the line of the refusal's place where it has one, to its message."""
    try:
        yield
    except Refused as error:
        line = _line_of(path, error.details.get("place", ""))
        where = f"{path}:{line}" if line else path
        raise Refused(error.code, f"{where}: {error.message}", error.details) from None


def to_yaml(definition: dict[str, Any]) -> str:
    """It has the library's own resolver, and so also quotes what other readers take for numbers."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.width = 2**31
    yaml.representer.sort_base_mapping_type_on_output = False
    out = StringIO()
    yaml.dump(definition, out)
    return out.getvalue()


def _reader() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _Resolver
    yaml.Constructor = _Constructor
    return yaml


def _parse(raw: bytes, is_json: bool) -> Any:
    try:
        if is_json:
            return json.loads(raw, object_pairs_hook=_without_duplicates)
        document = _reader().load(raw)
    except json.JSONDecodeError as error:
        raise invalid(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except MarkedYAMLError as error:
        mark = error.problem_mark
        cause = ": ".join(filter(None, (error.context, error.problem)))
        raise invalid(f"line {mark.line + 1}, column {mark.column + 1}: {cause:.300}") from None
    except Refused:
        raise
    except Exception as error:  # ruamel.yaml meets some faults with an `assert` or an `IndexError`
        raise invalid(f"it cannot be read: {' '.join(str(error).split()):.300}") from None
    if _count_values(document, 0, {}) > _MAX_VALUES:
        raise invalid("with its aliases written out, it is too large")
    return document


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise invalid(f"an object has the key {key!a} twice")
        mapping[key] = value
    return mapping


def _count_values(value: Any, depth: int, counted: dict[int, int]) -> int:
    if not isinstance(value, dict | list):
        return 1
    if depth > 2 * JSON_DEPTH:
        raise invalid("it is nested too deep, or holds an alias of itself")
    if id(value) not in counted:
        items = value.values() if isinstance(value, dict) else value
        counted[id(value)] = 1 + sum(_count_values(item, depth + 1, counted) for item in items)
    return counted[id(value)]


def _from_wfformat(document: dict[str, Any], handler: str | None) -> dict[str, Any]:
    if (version := str(document["schemaVersion"])) != "1.5":
        raise misplaced("schemaVersion", f"only WfFormat 1.5 can be read, not {version!a}")
    if handler is None:
        raise invalid("WfFormat does not say what runs the nodes: give --handler, such as noop")
    try:
        read = msgspec.convert(document, _WfFormat)
    except msgspec.ValidationError as error:
        raise invalid(str(error)) from None
    tasks = read.workflow.specification.tasks
    links = [(parent, task.id) for task in tasks for parent in task.parents]
    links += [(task.id, child) for task in tasks for child in task.children]
    return {
        "name": read.name,
        "description": read.description,
        "nodes": [{"id": task.id, "handler": handler} for task in tasks],
        "links": [{"from": parent, "to": child} for parent, child in dict.fromkeys(links)],
    }


def _line_of(path: Path, place: str) -> int | None:
    """The line of the longest start of `place` that the file has. JSON is YAML too."""
    line = None
    with suppress(YAMLError, RecursionError):
        node = _reader().compose(path.read_bytes()) if place else None
        for index, key in re.findall(r"\[(\d+)\]|([^.\[]+)", place):
            if isinstance(node, SequenceNode) and index and int(index) < len(node.value):
                node = node.value[int(index)]
                start = node
            elif isinstance(node, MappingNode) and (
                found := [pair for pair in node.value if pair[0].value == key]
            ):
                start, node = found[0]
            else:
                break
            line = start.start_mark.line + 1
    return line
