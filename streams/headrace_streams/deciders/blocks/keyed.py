"""Lists whose items have an identity, as `merge_keys` names them."""

from collections.abc import Hashable
from typing import Any

from headrace_streams.deciders.blocks import paths
from headrace_streams.deciders.blocks.equality import identity
from headrace_streams.deciders.blocks.paths import MISSING, Path

MergeKeys = dict[Path, Path]
"""The path of a list, and the path of the identity within each item."""


def parse_keys(given: dict[str, str] | None) -> MergeKeys:
    return {paths.parse(at): paths.parse(key) for at, key in given.items()} if given else {}


def indexes(items: Any, key: Path) -> dict[Hashable, int] | None:
    """Each item's index by identity. None unless this is a list of items with distinct ones."""
    if type(items) is not list:
        return None
    keys = [paths.find(item, key) for item in items]
    found = {identity(value): at for at, value in enumerate(keys) if value is not MISSING}
    return found if len(found) == len(items) else None
