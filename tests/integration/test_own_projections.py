"""A user's projection, taken from the manual as it stands."""

import re
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from headrace import Projection, Refused
from headrace_projections.replay import replay
from tests.support.deployment import Deployment
from tests.support.waiting import wait_until

MANUAL = (Path(__file__).parents[2] / "docs" / "projections.md").read_text()
APP = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[0]
ROLE = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)[1]
FRAGILE = """
seen = sa.Table("seen", sa.MetaData(), sa.Column("id", sa.Text, primary_key=True))
fragile = Projection("fragile", version=1, tables=[seen])

@fragile.on(BlockUpdated)
def look(event):
    if event.workspace == "fragile":
        event.body.data["title"]
        yield Insert(seen, id=event.id)
"""


@pytest.fixture(scope="module")
def own(servers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("deployment")
    with closing(Deployment(servers, directory, partitions=1)) as deployment:
        deployment.start("processor")
        yield deployment


def query(deployment, statement):
    with suppress(psycopg.errors.UndefinedTable):
        return [tuple(row.values()) for row in deployment.sql(statement)]


def app_in(folder, source):
    folder.mkdir(exist_ok=True)
    (folder / "app.py").write_text(source)
    return folder


def test_it_fills_from_the_start_and_counts_each_event_once_across_a_kill(own, tmp_path):
    def write(first, last):
        with hr.pipeline() as pipe:
            for n in range(first, last):
                pipe.blocks.put(f"b{n % 10}", {"title": f"t{n}"}, type="page")

    edits = "SELECT count(*) FROM headrace.edits WHERE workspace = 'kill'"
    reader = f"{own.name}_analyst"
    own.sql(ROLE.replace("analyst", reader))
    try:
        with own.client(workspace="kill", timeout_seconds=120) as hr:
            write(0, 200)
            first = own.start("projector", "app:titles", cwd=app_in(tmp_path, APP))
            wait_until(lambda: query(own, edits) == [(200,)])
            with psycopg.connect(own.config.database_url) as blocker:
                # It dies in a transaction that has moved its position and written some rows.
                blocker.execute("LOCK headrace.edits IN SHARE MODE")
                write(200, 400)
                wait_until(
                    lambda: own.sql(
                        "SELECT 1 FROM pg_locks WHERE NOT granted AND database = "
                        "(SELECT oid FROM pg_database WHERE datname = current_database())"
                    )
                )
                first.kill()
            second = own.start("projector", "app:titles", cwd=tmp_path)
            write(400, 500)
            hr.blocks.delete("b0")
        titles = "SELECT title FROM headrace.titles WHERE workspace = 'kill' ORDER BY 1"
        wait_until(lambda: query(own, titles) == [(f"t{n}",) for n in range(491, 500)])
        with psycopg.connect(own.config.database_url) as connection:
            connection.execute(f"SET ROLE {reader}")
            assert connection.execute(edits).fetchall() == [(500,)]
        assert second.stop() == 0
    finally:
        own.sql(f"DROP OWNED BY {reader}; DROP ROLE {reader}")


def test_one_that_raises_stops_alone_names_the_event_and_goes_on_once_mended(own, tmp_path):
    both = ("projector", "app:titles", "app:fragile")
    with own.client(workspace="fragile", timeout_seconds=120) as hr:
        for id, data in (("before", {"title": "a"}), ("poison", {}), ("after", {"title": "b"})):
            hr.blocks.put(id, data, type="page")
        projector = own.start(*both, cwd=app_in(tmp_path / "broken", APP + FRAGILE))
        projector.wait_for("projection fragile stopped")
        hr.blocks.put("later", {"title": "c"}, type="page")
        wait_until(lambda: query(own, "SELECT 1 FROM headrace.titles WHERE id = 'later'"))
        assert query(own, "SELECT id FROM headrace.seen") == [("before",)]
        named = "(BlockUpdated of block 'poison' in 'fragile'): KeyError: 'title'"
        assert any(named in warning for warning in hr.admin.status().warnings)
        assert projector.stop() == 0

    mended = APP + FRAGILE.replace('["title"]', "")
    projector = own.start(*both, cwd=app_in(tmp_path / "mended", mended))
    wait_until(lambda: query(own, "SELECT count(*) FROM headrace.seen") == [(4,)])
    assert query(own, "SELECT error FROM headrace.projection_status WHERE error <> ''") == []
    assert projector.stop() == 0


def test_a_new_version_fences_the_old_code_and_a_rollback_pads_its_columns(own, tmp_path):
    old = app_in(tmp_path / "old", APP)
    new = app_in(
        tmp_path / "new",
        APP.replace("version=1", "version=2")
        .replace('sa.Column("title"', 'sa.Column("size", sa.Integer), sa.Column("title"')
        .replace("title=data", "size=len(data), title=data"),
    )
    row = "SELECT * FROM headrace.titles WHERE workspace = 'versions' ORDER BY id"
    with own.client(workspace="versions", timeout_seconds=120) as hr:
        earlier = own.start("projector", "app:titles", cwd=old)
        hr.blocks.put("a", {"title": "A"}, type="page")
        wait_until(lambda: query(own, row))
        later = own.start("projector", "app:titles", cwd=new)
        later.wait_for("run `headrace replay`")

        own.cli("replay", "app:titles", cwd=new)
        assert earlier.process.wait(60) == 1 and "upgrade it" in earlier.output()
        hr.blocks.put("b", {"title": "B"}, type="page")
        both = [("versions", "a", "A", 1), ("versions", "b", "B", 1)]
        wait_until(lambda: query(own, row) == both)

        own.sql("CREATE VIEW public.sizes AS SELECT size FROM headrace.titles WHERE id = 'a'")
        own.cli("replay", "app:titles", "--rollback", cwd=new)
        assert query(own, row) == [("versions", "a", "A", None)]
        assert query(own, "SELECT * FROM public.sizes") == [(None,)]
        assert later.stop() == 0


def projection(name, table, column_type=sa.Text, version=1):
    columns = sa.Column("id", sa.Text, primary_key=True), sa.Column("value", column_type)
    return Projection(name, version=version, tables=[sa.Table(table, sa.MetaData(), *columns)])


@pytest.mark.parametrize("view", ["blocks", "projection_status"])
def test_a_view_name_that_is_taken_is_refused(own, view):
    with pytest.raises(Refused, match=f"cannot publish the view {view}"):
        replay(own.config, [projection("thief", view)])


def test_a_column_keeps_its_type_and_a_dropped_table_leaves_an_empty_view(own):
    with pytest.raises(Refused, match="native_enum=False"):
        replay(own.config, [projection("shape", "first", sa.Enum("red", name="colour"))])
    replay(own.config, [projection("shape", "first")])
    own.sql("INSERT INTO headrace.first VALUES ('x', 'red')")
    with pytest.raises(Refused, match=r"cannot change data type.*DROP VIEW headrace.first"):
        replay(own.config, [projection("shape", "first", sa.Integer, version=2)])
    assert query(own, "SELECT * FROM headrace.first") == [("x", "red")]
    for _ in range(2):
        replay(own.config, [projection("shape", "second", version=3)])
    assert query(own, "SELECT * FROM headrace.first") == []
