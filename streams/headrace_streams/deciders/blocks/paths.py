"""Paths into a JSON value. An edit copies only the containers on its path."""

import re
from functools import lru_cache
from typing import Any, Final

from headrace_schemas.blocks.commands import PATH_LENGTH
from headrace_schemas.errors import Code, Refused, invalid
from headrace_schemas.limits import JSON_DEPTH, exceeded

Path = tuple[str, ...]

MISSING: Final[Any] = object()
END = "-"  # the place after a list's last item

_INDEX = re.compile(r"0|[1-9][0-9]*").fullmatch
_BAD_ESCAPE = re.compile(r"~(?![01])").search


@lru_cache(maxsize=1024)
def parse(text: str) -> Path:
    """A caller's JSON Pointer or dotted path. The empty text is the whole value."""
    if text and text[0] != "/":
        path = tuple(text.split("."))
        if "" in path:
            raise invalid(f"the path {text!r} has an empty step; a JSON Pointer can hold any key")
    elif _BAD_ESCAPE(text):
        raise invalid(f"in the JSON Pointer {text!r}, write ~ as ~0 and / as ~1")
    else:
        path = steps_of(text)
    if len(path) > JSON_DEPTH:
        raise exceeded("the path", len(path), JSON_DEPTH, "steps")
    if (length := len(pointer(path))) > PATH_LENGTH:
        raise exceeded("the path", length, PATH_LENGTH, "characters")
    return path


def steps_of(pointer: str) -> Path:
    return tuple([step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]])


def below(pointer: str, step: str) -> str:
    return f"{pointer}/{step.replace('~', '~0').replace('/', '~1')}"


def pointer(path: Path) -> str:
    text = ""
    for step in path:
        text = below(text, step)
    return text


def index_of(step: str, items: list[Any]) -> int | None:
    if step == END:
        return len(items)
    return int(step) if _INDEX(step) else None


def find(value: Any, path: Path) -> Any:
    """The value at `path`, or `MISSING`."""
    for step in path:
        if type(value) is dict:
            value = value.get(step, MISSING)
        elif type(value) is list and (at := index_of(step, value)) is not None and at < len(value):
            value = value[at]
        else:
            return MISSING
    return value


def resolved(value: Any, path: Path) -> Path:
    """`path` with a number for each `-` that stands for the end of a list."""
    for depth, step in enumerate(path):
        if step == END:
            items = find(value, path[:depth])
            if items is MISSING or items is None or type(items) is list:
                length = len(items) if type(items) is list else 0
                path = (*path[:depth], str(length), *path[depth + 1 :])
    return path


def assign(value: Any, path: Path, new: Any, depth: int = 0) -> Any:
    """`value` with `new` at `path`. Parents that are missing or null are created."""
    if depth == len(path):
        return new
    step = path[depth]
    if value is MISSING or value is None:
        value = [] if _INDEX(step) else {}
    if type(value) is dict:
        return {**value, step: assign(value.get(step, MISSING), path, new, depth + 1)}
    if type(value) is not list:
        raise misfit(path, f"{place(path[:depth])} is neither an object nor a list")
    at = position(value, path, depth)
    item = assign(value[at] if at < len(value) else MISSING, path, new, depth + 1)
    return [*value[:at], item, *value[at + 1 :]]


def position(items: list[Any], path: Path, depth: int) -> int:
    """Where the step at `depth` writes in `items`: on an item, or just after the last."""
    at = index_of(path[depth], items)
    if at is None:
        raise misfit(path, f"{place(path[:depth])} is a list, and {path[depth]!r} is no index")
    if at > len(items):
        raise misfit(path, f"the list at {place(path[:depth])} has {len(items)} items")
    return at


def place(path: Path) -> str:
    return pointer(path) or "the document"


def misfit(path: Path, why: str) -> Refused:
    return Refused(Code.PATCH_FAILED, f"{place(path)}: {why}", {"field_path": pointer(path)})
