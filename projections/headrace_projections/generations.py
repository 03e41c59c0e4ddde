"""A generation is one build of a projection's tables, in a schema of its own.

The public names are views over the live generation, so that a replay can swap another in.
"""

from enum import StrEnum
from typing import Any, NamedTuple

import sqlalchemy as sa

from headrace_log.topics import Log
from headrace_projections import control
from headrace_projections.control import generations, positions
from headrace_projections.projection import VIEWS_SCHEMA, Projection
from headrace_schemas.errors import Code, Refused

STATUS_VIEW = "projection_status"


class State(StrEnum):
    BUILDING = "building"
    LIVE = "live"
    PREVIOUS = "previous"


class Generation(NamedTuple):
    id: int
    projection: Projection
    state: State

    @property
    def schema(self) -> str:
        return f"headrace_g{self.id}"


def create(
    connection: sa.Connection, projection: Projection, log: Log, state: State, views_schema: str
) -> Generation:
    """Empty tables, at the start of the log."""
    row = {"projection": projection.name, "version": projection.version, "log_id": log.id}
    insert = generations.insert().values(views_schema=views_schema, state=state, **row)
    number = connection.execute(insert.returning(generations.c.id)).scalar_one()
    generation = Generation(number, projection, state)
    start = {"generation": number, "number": 0, "next_offset": 0}
    connection.execute(
        positions.insert(), [start | {"partition": p} for p in range(log.partitions)]
    )
    connection.execute(sa.schema.CreateSchema(generation.schema))
    placed = sa.MetaData()
    for table in projection.tables:
        table.to_metadata(placed, schema=generation.schema)
    placed.create_all(connection, checkfirst=False)
    return generation


def publish(connection: sa.Connection, generation: Generation, views_schema: str) -> None:
    """Points the views at `generation`, which is live by now."""
    connection.execute(sa.schema.CreateSchema(views_schema, if_not_exists=True))
    # First, since every read holds this view from before it looks at any other.
    _replace_view(connection, views_schema, STATUS_VIEW, _status(connection, views_schema), None)
    for name, query in generation.projection.views.items():
        _replace_view(connection, views_schema, name, query, generation.schema)


def _status(connection: sa.Connection, views_schema: str) -> sa.Select[Any]:
    # The ids are in the view's text: a read whose snapshot is older than a swap sees the new
    # views, and must see their positions too.
    mine = (generations.c.views_schema == views_schema, generations.c.state == State.LIVE)
    live = list(connection.scalars(sa.select(generations.c.id).where(*mine)))
    return (
        sa.select(
            sa.cast(sa.null(), sa.Text).label("workspace"),
            *generations.c["projection", "version", "log_id", "error"],
            *positions.c["partition", "number", "next_offset", "event_time"],
        )
        .join_from(generations, positions)
        .where(generations.c.id.in_(live))
    )


def _replace_view(
    connection: sa.Connection, schema: str, name: str, query: sa.Select[Any], tables: str | None
) -> None:
    view = sa.schema.CreateView(query, name, schema=schema, or_replace=True)
    connection.execute(view, execution_options={"schema_translate_map": {None: tables}})


def ensure_live(connection: sa.Connection, projection: Projection, log: Log) -> Generation:
    """The live generation, created if there is none. Refuses one that this code must not feed."""
    query = sa.select(generations).filter_by(
        views_schema=VIEWS_SCHEMA, projection=projection.name, state=State.LIVE
    )
    if (row := connection.execute(query).first()) is None:
        control.lock(connection)
        row = connection.execute(query).first()
    if row is None:
        generation = create(connection, projection, log, State.LIVE, VIEWS_SCHEMA)
        publish(connection, generation, VIEWS_SCHEMA)
        return generation
    if row.log_id != log.id:
        raise Refused(
            Code.POSITION_LOST,
            f"the tables of {projection.name} come from log {row.log_id}, but this is log "
            f"{log.id}: check the settings, or run `headrace replay`",
        )
    if row.version != projection.version:
        remedy = "run `headrace replay`" if row.version < projection.version else "upgrade it"
        raise Refused(
            Code.MISCONFIGURED,
            f"the tables of {projection.name} are at version {row.version}, and this code at "
            f"{projection.version}: {remedy}",
        )
    return Generation(row.id, projection, State.LIVE)
