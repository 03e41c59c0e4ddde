"""Selects a workspace's rows of a view, and makes public nouns of them."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

T = TypeVar("T")


def rows_of(view: sa.TableClause, workspace: str, **wanted: str | None) -> sa.Select[Any]:
    """Those whose columns equal each of `wanted` that is not None."""
    given = (view.c[name] == value for name, value in wanted.items() if value is not None)
    return sa.select(view).where(view.c.workspace == workspace, *given)


def noun(cls: type[T]) -> Callable[[sa.Row[Any]], T]:
    """Fills the fields of a `cls` from a row's columns of the same names."""
    return lambda row: msgspec.convert(row._mapping, cls)
