"""Reads of processes."""

from typing import Any, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from headrace_projections.domains.processes.handlers import PROJECTION
from headrace_projections.queries import Snapshot
from headrace_schemas.pages import Page
from headrace_schemas.processes.commands import no_such_process
from headrace_schemas.processes.nouns import Node, Process, ProcessEvent

T = TypeVar("T")

_PROCESSES, _NODES, _EVENTS = map(PROJECTION.view, ("processes", "nodes", "process_events"))


class Listing(NamedTuple):
    """Which page, of the rows whose columns equal those in `wanted` that are not None."""

    wanted: dict[str, Any]
    limit: int
    cursor: str | None


def get(view: Snapshot, workspace: str, process_id: str) -> Process:
    row = view.first(_matching(_PROCESSES, {"workspace": workspace, "process_id": process_id}))
    if row is None:
        raise no_such_process(process_id)
    return msgspec.convert(row._mapping, Process)


def processes(view: Snapshot, listing: Listing) -> Page[Process]:
    order = ("started_at", "process_id")
    return _page(view, _PROCESSES, Process, order, listing, descending=True)


def nodes(view: Snapshot, listing: Listing) -> Page[Node]:
    return _of_process(view, _NODES, Node, "position", listing)


def events(view: Snapshot, listing: Listing) -> Page[ProcessEvent]:
    return _of_process(view, _EVENTS, ProcessEvent, "sequence", listing)


def _of_process(
    view: Snapshot, table: sa.TableClause, cls: type[T], order: str, listing: Listing
) -> Page[T]:
    page = _page(view, table, cls, (order,), listing)
    if not page.items:
        get(view, listing.wanted["workspace"], listing.wanted["process_id"])
    return page


def _page(
    view: Snapshot,
    table: sa.TableClause,
    cls: type[T],
    order: tuple[str, ...],
    listing: Listing,
    descending: bool = False,
) -> Page[T]:
    return view.page(
        _matching(table, listing.wanted),
        lambda row: msgspec.convert(row._mapping, cls),
        order=[table.c[name] for name in order],
        limit=listing.limit,
        cursor=listing.cursor,
        descending=descending,
    )


def _matching(table: sa.TableClause, wanted: dict[str, Any]) -> sa.Select[Any]:
    given = (table.c[name] == value for name, value in wanted.items() if value is not None)
    return sa.select(table).where(*given)
