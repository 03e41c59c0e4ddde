"""The view `leases`: each lease's latest grant."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from msgspec import convert
from msgspec.structs import asdict

from headrace_projections.projection import Change, Projection, Update, Upsert
from headrace_projections.queries import Snapshot
from headrace_schemas.leases import (
    Lease,
    LeaseAwaited,
    LeaseChanged,
    LeaseGranted,
    LeaseLapsed,
    LeaseReleased,
    LeaseRenewed,
    LeaseStatus,
    LeaseWaitExpired,
    lease_after,
)
from headrace_schemas.messages import Event
from headrace_schemas.pages import Page

leases = sa.Table(
    "leases",
    sa.MetaData(),
    sa.Column("workspace", sa.Text, primary_key=True),
    sa.Column("name", sa.Text(collation="C"), primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("token", sa.BigInteger, nullable=False),
    sa.Column("acquired_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("waiting", sa.Integer, nullable=False),
)

PROJECTION = Projection("leases", version=1, tables=[leases])
_VIEW = PROJECTION.view("leases")


@PROJECTION.on(LeaseGranted, LeaseRenewed, LeaseReleased, LeaseLapsed)
def _changed(event: Event[LeaseChanged]) -> Iterator[Change]:
    yield Upsert(leases, workspace=event.workspace, **asdict(lease_after(event)))


@PROJECTION.on(LeaseAwaited, LeaseWaitExpired)
def _line_changed(event: Event[LeaseAwaited | LeaseWaitExpired]) -> Iterator[Change]:
    yield Update(leases, workspace=event.workspace, name=event.id, waiting=event.body.waiting)


def find_lease(snapshot: Snapshot, workspace: str, name: str) -> Lease | None:
    row = snapshot.first(_select(workspace).where(_VIEW.c.name == name))
    return None if row is None else _lease(row)


def list_leases(
    snapshot: Snapshot, workspace: str, status: LeaseStatus | None, limit: int, cursor: str | None
) -> Page[Lease]:
    query = _select(workspace)
    if status is not None:
        query = query.where(_VIEW.c.status == status.value)
    return snapshot.page(query, _lease, order=[_VIEW.c.name], limit=limit, cursor=cursor)


def _select(workspace: str) -> sa.Select[Any]:
    return sa.select(_VIEW).where(_VIEW.c.workspace == workspace)


def _lease(row: sa.Row[Any]) -> Lease:
    return convert(row, Lease, from_attributes=True)
