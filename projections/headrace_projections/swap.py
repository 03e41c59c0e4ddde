"""Makes generations live, all in one transaction, without failing a read."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import psycopg
import sqlalchemy as sa

from headrace_projections import control, generations
from headrace_projections.control import generations as table
from headrace_projections.database import Database
from headrace_projections.feed import Fenced
from headrace_projections.generations import State
from headrace_schemas.errors import Code, Unavailable

T = TypeVar("T")

PATIENCE_SECONDS = 60


def swap(connection: sa.Connection, views_schema: str, incoming: Sequence[int], was: State) -> None:
    """The generations that were live become the previous ones, and their feeds are fenced."""
    control.lock(connection)
    chosen = sa.select(table.c.projection).where(table.c.id.in_(incoming), table.c.state == was)
    if len(names := connection.scalars(chosen).all()) != len(incoming):
        raise Fenced
    related = sa.select(*table.c["id", "state"]).where(
        table.c.views_schema == views_schema, table.c.projection.in_(names)
    )
    # In the order in which feeds lock them. Waiting here holds up no read.
    _wait_for_locks(connection, "2s")
    rows = connection.execute(related.order_by(table.c.id).with_for_update()).all()
    outgoing = [row.id for row in rows if row.state == State.LIVE]
    # Reads queue behind a wait for a view, and a user's deadlock with us must end on our side.
    _wait_for_locks(connection, "200ms")
    for row in rows:
        if row.state == State.PREVIOUS and row.id not in incoming:
            generations.drop(connection, row.id)
    for ids, state in ((outgoing, "leaving"), (incoming, State.LIVE), (outgoing, State.PREVIOUS)):
        connection.execute(table.update().where(table.c.id.in_(ids)).values(state=state))
    generations.publish(connection, views_schema, incoming, outgoing)


def _wait_for_locks(connection: sa.Connection, duration: str) -> None:
    connection.execute(sa.select(sa.func.set_config("lock_timeout", duration, True)))


def in_a_lull(
    database: Database, change: Callable[[sa.Connection], T], prepare: Callable[[], object]
) -> T:
    """Tries `change`, each time after `prepare`, until no long query stands in its way."""
    prepare()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with database.transaction() as connection:
                return change(connection)
        except Unavailable as error:
            cause = getattr(error.__cause__, "orig", None)
            if not isinstance(
                cause, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected
            ):
                raise
        if time.monotonic() > deadline:
            raise Unavailable(
                Code.DATABASE_UNAVAILABLE,
                f"other transactions held the views for {PATIENCE_SECONDS} s: end them (see "
                "pg_stat_activity) and run this again. The new tables are kept",
            )
        time.sleep(0.5)  # the reads that queued behind us go first
        prepare()
