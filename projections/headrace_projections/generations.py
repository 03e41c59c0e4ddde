"""A generation is one build of a projection's tables, in a schema of its own.

A second schema holds its views, so that a rollback needs none of the code that made it. The
public names are views over those of the live generation, and a replay swaps another in.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import sqlalchemy as sa

from headrace_log.topics import Log
from headrace_projections import control, views
from headrace_projections.control import generations, positions
from headrace_projections.projection import VIEWS_SCHEMA, Projection
from headrace_schemas.errors import Code, Refused, invalid

STATUS_VIEW = "projection_status"
_OF_GENERATION = ("projection", "version", "log_id", "error")
_OF_POSITION = ("partition", "number", "next_offset", "event_time")
STATUS_COLUMNS = ("workspace", *_OF_GENERATION, *_OF_POSITION)


class State(StrEnum):
    BUILDING = "building"
    LIVE = "live"
    PREVIOUS = "previous"
    SCRATCH = "scratch"  # built to be compared, and never published


class Generation(NamedTuple):
    id: int
    projection: Projection
    state: State

    @property
    def schema(self) -> str:
        return _tables_of(self.id)

    def view(self, name: str) -> sa.TableClause:
        """This generation's own view, to select from."""
        columns = [sa.column(c.name, c.type) for c in self.projection.view(name).c]
        return sa.table(name, *columns, schema=_views_of(self.id))


class NeedsReplay(Refused):
    """The live tables are missing, or of an earlier version than the code."""


def _tables_of(generation: int) -> str:
    return f"headrace_g{generation}"


def _views_of(generation: int) -> str:
    return f"headrace_g{generation}_views"


def find(
    connection: sa.Connection, name: str, state: State, views_schema: str = VIEWS_SCHEMA
) -> sa.Row[Any] | None:
    wanted = {"views_schema": views_schema, "projection": name, "state": state}
    return connection.execute(sa.select(generations).filter_by(**wanted)).first()


def numbers(connection: sa.Connection, generation: int) -> list[int]:
    """The last event that it has applied, for each partition."""
    query = sa.select(positions.c.number).filter_by(generation=generation)
    return list(connection.scalars(query.order_by(positions.c.partition)))


def create(
    connection: sa.Connection, projection: Projection, log: Log, state: State, views_schema: str
) -> Generation:
    """Empty tables, at the start of the log."""
    _check_view_names(connection, projection, views_schema)
    for column in (column for table in projection.tables for column in table.c):
        # Each generation would have a type of its own, and a view's column cannot change type.
        if isinstance(column.type, sa.Enum) and column.type.native_enum:
            raise invalid(f"the column {column} needs Text, or Enum(..., native_enum=False)")
    row = {"projection": projection.name, "version": projection.version, "log_id": log.id}
    insert = generations.insert().values(views_schema=views_schema, state=state, **row)
    number = connection.execute(insert.returning(generations.c.id)).scalar_one()
    generation = Generation(number, projection, state)
    start = {"generation": number, "number": 0, "next_offset": 0}
    connection.execute(
        positions.insert(), [start | {"partition": p} for p in range(log.partitions)]
    )
    connection.execute(sa.schema.CreateSchema(generation.schema))
    connection.execute(sa.schema.CreateSchema(_views_of(number)))
    placed = sa.MetaData()
    for table in projection.tables:
        table.to_metadata(placed, schema=generation.schema)
    placed.create_all(connection, checkfirst=False)
    for name, query in projection.views.items():
        connection.execute(
            sa.schema.CreateView(query, name, schema=_views_of(number)),
            execution_options={"schema_translate_map": {None: generation.schema}},
        )
    return generation


def _check_view_names(connection: sa.Connection, projection: Projection, views_schema: str) -> None:
    others = sa.select(*generations.c["id", "projection"]).where(
        generations.c.views_schema == views_schema, generations.c.projection != projection.name
    )
    owners = {STATUS_VIEW: "Headrace"}
    for other in connection.execute(others).all():
        theirs = views.names(connection, _views_of(other.id))
        owners |= dict.fromkeys(theirs, f"the projection {other.projection}")
    if taken := owners.keys() & projection.views.keys():
        name = min(taken)
        message = f"{projection.name} cannot publish the view {name}, which {owners[name]} has"
        raise Refused(Code.MISCONFIGURED, f"{message}: choose another name")


def drop(connection: sa.Connection, generation: int) -> None:
    connection.execute(generations.delete().filter_by(id=generation))
    for schema in (_views_of(generation), _tables_of(generation)):
        connection.execute(sa.schema.DropSchema(schema, cascade=True, if_exists=True))


def publish(
    connection: sa.Connection, views_schema: str, live: Sequence[int], retired: Sequence[int] = ()
) -> None:
    """Points the views at generations that are live by now. Those they lack are left empty."""
    connection.execute(sa.schema.CreateSchema(views_schema, if_not_exists=True))
    # First, since every read holds this view from before it looks at any other.
    status = _status(connection, views_schema)
    connection.execute(
        sa.schema.CreateView(status, STATUS_VIEW, schema=views_schema, or_replace=True)
    )
    sources = {
        name: _views_of(generation) if generation in live else None
        for generation in (*retired, *live)
        for name in views.names(connection, _views_of(generation))
    }
    for name, source in sources.items():
        views.point(connection, views_schema, name, source)


def _status(connection: sa.Connection, views_schema: str) -> sa.Select[Any]:
    # The ids are in the view's text: a read whose snapshot is older than a swap sees the new
    # views, and must see their positions too.
    mine = (generations.c.views_schema == views_schema, generations.c.state == State.LIVE)
    live = list(connection.scalars(sa.select(generations.c.id).where(*mine)))
    return (
        sa.select(
            sa.cast(sa.null(), sa.Text).label("workspace"),
            *generations.c[_OF_GENERATION],
            *positions.c[_OF_POSITION],
        )
        .join_from(generations, positions)
        .where(generations.c.id.in_(live))
    )


def ensure_live(connection: sa.Connection, projection: Projection, log: Log) -> Generation:
    """The live generation, created if there is none. Refuses one that this code must not feed."""
    if (row := find(connection, projection.name, State.LIVE)) is None:
        control.lock(connection)
        row = find(connection, projection.name, State.LIVE)
    if row is None:
        generation = create(connection, projection, log, State.LIVE, VIEWS_SCHEMA)
        publish(connection, VIEWS_SCHEMA, [generation.id])
        return generation
    return checked(row, projection, log)


def checked(row: sa.Row[Any], projection: Projection, log: Log) -> Generation:
    """Refuses a generation of another log, or of other code."""
    if row.log_id != log.id:
        raise Refused(
            Code.POSITION_LOST,
            f"the tables of {projection.name} come from log {row.log_id}, but this is log "
            f"{log.id}: check the settings, or run `headrace replay`",
        )
    versions = (
        f"the tables of {projection.name} are at version {row.version}, "
        f"and this code at {projection.version}"
    )
    if row.version < projection.version:
        raise NeedsReplay(Code.MISCONFIGURED, f"{versions}: run `headrace replay`")
    if row.version > projection.version:
        raise Refused(Code.MISCONFIGURED, f"{versions}: upgrade it")
    return Generation(row.id, projection, State(row.state))
