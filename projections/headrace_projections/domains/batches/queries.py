"""Reads of one workspace's batches and tasks."""

from typing import Any

import sqlalchemy as sa

from headrace_projections.domains.batches.handlers import PROJECTION
from headrace_projections.queries import Snapshot
from headrace_schemas.batches import Batch, BatchStatus, BatchTask, TaskStatus, no_batch
from headrace_schemas.pages import Page

_batches, _tasks = PROJECTION.view("batches"), PROJECTION.view("tasks")
_BATCHES = sa.select(*_batches.c[Batch.__struct_fields__])
_TASKS = sa.select(*_tasks.c[BatchTask.__struct_fields__])


def _batch(row: sa.Row[Any]) -> Batch:
    return Batch(**row._asdict() | {"status": BatchStatus(row.status)})


def _task(row: sa.Row[Any]) -> BatchTask:
    return BatchTask(**row._asdict() | {"status": TaskStatus(row.status)})


def get_batch(snapshot: Snapshot, workspace: str, batch_id: str) -> Batch:
    row = snapshot.first(_BATCHES.filter_by(workspace=workspace, batch_id=batch_id))
    if row is None:
        raise no_batch(batch_id)
    return _batch(row)


def list_batches(
    snapshot: Snapshot,
    workspace: str,
    status: BatchStatus | None,
    kind: str | None,
    limit: int,
    cursor: str | None,
) -> Page[Batch]:
    query = _BATCHES.filter_by(workspace=workspace)
    if status is not None:
        query = query.filter_by(status=status.value)
    if kind is not None:
        query = query.filter_by(kind=kind)
    order = [_batches.c.batch_id]
    return snapshot.page(query, _batch, order=order, limit=limit, cursor=cursor, descending=True)


def list_tasks(
    snapshot: Snapshot,
    workspace: str,
    batch_id: str,
    status: TaskStatus | None,
    limit: int,
    cursor: str | None,
) -> Page[BatchTask]:
    query = _TASKS.filter_by(workspace=workspace, batch_id=batch_id)
    if status is not None:
        query = query.filter_by(status=status.value)
    page = snapshot.page(query, _task, order=[_tasks.c["index"]], limit=limit, cursor=cursor)
    if not page.items:
        get_batch(snapshot, workspace, batch_id)
    return page
