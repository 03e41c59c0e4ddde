import asyncio
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from rich.console import Console

from headrace import Code
from headrace.demo import blocks as demo
from headrace_schemas.blocks import BlockDeleted, BlockUpdated, FieldUpdate, block_of
from headrace_schemas.documents import dump
from headrace_schemas.leases import Fence
from headrace_schemas.limits import DOCUMENT_BYTES
from tests.support.blocks import refused
from tests.support.waiting import wait_until


def by(hr, source):
    return hr.using(source=source).blocks


def indexes(*names):
    return {"indexingList": [{"index_name": name} for name in names]}


@pytest.mark.parametrize("way", ["merge", "append"])
def test_a_template_and_a_manual_run_both_keep_their_index(hr, way):
    template, manual = by(hr, "instantiation"), by(hr, "workflow")
    template.put("WzK6iT", indexes(""), expected_version=0)
    assert manual.put("WzK6iT", indexes("manual_faq_index"), expected_version=1).version == 2
    stale = ("WzK6iT", indexes("auto_faq_index"))
    assert refused(Code.VERSION_MISMATCH, template.put, *stale, expected_version=1).details == {
        "current_version": 2,
        "expected_version": 1,
        "current_data": indexes("manual_faq_index"),
        "last_updated_by": {"source": "workflow", "process_id": None},
    }
    if way == "merge":
        keys = {"indexingList": "index_name"}
        write = template.put(*stale, expected_version=1, on_conflict="merge", merge_keys=keys)
    else:
        item = {"index_name": "auto_faq_index"}
        write = template.append("WzK6iT", "indexingList", item, unique_by="index_name")
    assert (write.outcome, write.lost) == ("applied", [])
    for block in (write, hr.blocks.get("WzK6iT")):
        assert (block.version, block.data) == (3, indexes("manual_faq_index", "auto_faq_index"))


def test_a_status_never_flickers_backwards(hr):
    ten = datetime(2025, 1, 1, 10, tzinfo=UTC)
    hr.blocks.put("b", {})
    position = hr.blocks.get("b").position
    writes = [
        ("workflow", "done"),
        ("instantiation", "processing"),
        ("workflow", "done"),
        ("instantiation", "error"),
    ]
    outcomes = [
        by(hr, source).set("b", "status", status, timestamp=ten + timedelta(minutes=at)).outcome
        for at, (source, status) in enumerate(writes)
    ]
    assert outcomes == ["applied", "outranked", "applied", "outranked"]
    hr.blocks.delete("b")
    with hr.events.watch(kind="block", id="b", after=position) as watch:
        *events, last = islice(watch, 5)
    assert isinstance(last.body, BlockDeleted)
    assert [e.body.data for e in events if isinstance(e.body, BlockUpdated)] == [{"status": "done"}]
    ignored = [lost for change in hr.blocks.history("b").items for lost in change.ignored]
    assert [(lost.value, lost.owner.source, lost.owner.timestamp.minute) for lost in ignored] == [
        ("processing", "workflow", 0),
        ("error", "workflow", 2),
    ]


def test_the_examples_of_rfc_6902(hr, shared_data):
    cases = json.loads((shared_data / "json-patch" / "spec_tests.json").read_bytes())
    cases = {str(at): case for at, case in enumerate(cases) if not case.get("disabled")}
    assert len(cases) == 16
    for id, case in cases.items():
        hr.blocks.put(id, case["doc"])
        if "error" in case:
            refused(Code.PATCH_FAILED, hr.blocks.patch, id, case["patch"])
        else:
            hr.blocks.patch(id, case["patch"])
    stored = {block.id: block.data for block in hr.blocks.list().items}
    assert stored == {id: case.get("expected", case["doc"]) for id, case in cases.items()}


def test_the_examples_of_rfc_7396(hr, shared_data):
    groups = json.loads((shared_data / "merge-patch" / "rfc7396-test-cases.json").read_bytes())
    cases = [(group["given"], case) for group in groups for case in group["cases"]]
    assert len(cases) == 15
    for at, (given, case) in enumerate(cases):
        hr.blocks.put(f"{at:02}", given)
        hr.blocks.merge_patch(f"{at:02}", case["patch"])
    assert [block.data for block in hr.blocks.list().items] == [c["result"] for _, c in cases]


ADDER = """
import sys
from headrace import Client
with Client(workspace=sys.argv[1]) as hr:
    hr.blocks.update("counter", lambda data: data)
    print("ready", flush=True)
    sys.stdin.read()
    for _ in range(50):
        hr.blocks.update("counter", lambda data: {"n": data["n"] + 1}, retries=1000)
"""


def test_eight_processes_add_to_one_block(hr, deployment, request):
    hr.blocks.put("counter", {"n": 0})
    command, pipes = [sys.executable, "-c", ADDER, hr.workspace], {"stdin": -1, "stdout": -1}
    adders = [subprocess.Popen(command, env=deployment.env, **pipes) for _ in range(8)]
    request.addfinalizer(lambda: [adder.kill() for adder in adders])
    assert [adder.stdout.readline() for adder in adders] == [b"ready\n"] * 8
    for adder in adders:
        adder.stdin.close()
    assert [adder.wait() for adder in adders] == [0] * 8
    assert hr.blocks.get("counter").data == {"n": 400}
    changes = hr.blocks.history("counter", limit=1000).items
    assert [(c.version, c.data["n"]) for c in changes] == [(n + 1, n) for n in range(401)]


def test_update_gives_up_when_told_to(hr):
    hr.blocks.put("b", {"n": 0})
    calls = []

    def interrupted_by(*sources):
        def change(data):
            for source in sources:
                calls.append(source)
                by(hr, source).set("b", source, len(calls))
            return data | {"n": 1}

        return change

    update = hr.blocks.update
    refused(Code.VERSION_MISMATCH, update, "b", interrupted_by("polling"), yield_to_higher=True)
    assert len(calls) == 4
    refused(Code.OUTRANKED, update, "b", interrupted_by("user", "polling"), yield_to_higher=True)
    assert len(calls) == 6
    refused(Code.INVALID_REQUEST, update, "b", lambda data: data.update(n=2))
    assert hr.blocks.get("b").data["n"] == 0


def test_a_reply_an_event_and_a_read_give_the_same_block(hr):
    hr.blocks.put("b", {}, type="t", meta={"x": 1}, ttl_seconds=3600)
    position = hr.blocks.list().position
    when = datetime(2025, 3, 4, 5, 6, 7, 890123, tzinfo=UTC)
    updates = [
        FieldUpdate("a.0", 1, "user", when, "p1", hold_seconds=0),
        FieldUpdate("a", 2, "polling"),
        FieldUpdate("/x~1y", 3),
    ]
    write = hr.blocks.set_many("b", updates)
    assert [result.outcome for result in write.results] == ["applied", "outranked", "applied"]
    assert (write.outcome, write.lost, write.version) == ("outranked", ["a"], 2)
    assert write.results[1].owner == write.owners["/a/0"]
    assert (write.owners["/a/0"].timestamp, write.owners["/a/0"].expires_at) == (when, None)
    with hr.events.watch(kind="block", after=position) as watch:
        seen = block_of(next(watch))
    for other in (seen, hr.blocks.get("b"), hr.blocks.get("b", version=2)):
        for name in set(seen.__struct_fields__) - {"position"}:
            assert getattr(other, name) == getattr(write, name), name


def test_reads_at_a_version_and_at_a_time(hr):
    def later(write):
        wait_until(lambda: datetime.now(UTC) > write.updated_at + timedelta(milliseconds=2))
        return write

    writes = [later(hr.blocks.put("b", data)) for data in (None, [1], "three")]
    hr.blocks.delete("b")
    deleted = later(hr.blocks.history("b", newest_first=True, limit=1).items[0])
    writes.append(hr.blocks.put("b", 4, expected_version=0))
    assert [write.version for write in writes] == [1, 2, 3, 4]
    tick = timedelta(microseconds=1)
    for write in writes:
        for moment in ({"version": write.version}, {"at": write.updated_at + tick}):
            block = hr.blocks.get("b", **moment)
            assert (block.version, block.data) == (write.version, write.data)
    assert hr.blocks.get("b", at=writes[2].updated_at - tick).version == 2
    for moment in (writes[0].updated_at - tick, deleted.updated_at):
        refused(Code.NOT_FOUND, hr.blocks.get, "b", at=moment)
    refused(Code.NOT_FOUND, hr.blocks.get, "b", version=5)
    refused(Code.INVALID_REQUEST, hr.blocks.get, "b", version=10**30)
    refused(Code.NOT_FOUND, hr.blocks.history, "other")
    assert hr.blocks.rollback("b", 2).data == [1]
    first = hr.blocks.history("b", limit=4)
    rest = hr.blocks.history("b", cursor=first.next_cursor)
    operations = [change.operation for change in first.items + rest.items]
    assert operations == ["create", "put", "put", "delete", "create", "rollback"]


def test_lists_filter_and_page_within_a_workspace(hr):
    ids = ["-a", "B", "_c", "b", "x'; --%", "é"]
    with hr.pipeline() as pipe:
        for at, id in enumerate(ids):
            pipe.blocks.put(id, {"tags": ["all", at % 2 == 1]}, type="ab"[at % 2])
    hr.using(workspace=hr.workspace + "2").blocks.put("other", {"tags": ["all"]})
    first = hr.blocks.list(limit=4, contains={"tags": ["all"]})
    rest = hr.blocks.list(cursor=first.next_cursor)
    assert [block.id for block in first.items + rest.items] == ids
    assert [block.id for block in hr.blocks.list(type="a").items] == ids[::2]
    assert [block.id for block in hr.blocks.list(contains={"tags": [True]}).items] == ids[1::2]
    assert hr.blocks.list(contains={"tags": [1]}).items == []


def test_a_page_of_large_blocks_ends_early_and_the_next_goes_on(hr):
    names = [f"b{n:02}" for n in range(20)]
    with hr.pipeline() as pipe:
        for name in names:
            pipe.blocks.put(name, "x" * 1_000_000)  # small once PostgreSQL has compressed it
    first = hr.blocks.list()
    rest = hr.blocks.list(cursor=first.next_cursor)
    assert (len(first.items), rest.next_cursor) == (17, None)
    assert [block.id for block in first.items + rest.items] == names


def test_a_block_expires_on_an_idle_partition(hr):
    hr.blocks.put("b", {}, ttl_seconds=0.2)
    wait_until(lambda: hr.blocks.history("b", newest_first=True).items[0].operation == "expire")
    refused(Code.NOT_FOUND, hr.blocks.get, "b")


def test_an_old_fencing_token_is_refused(hr):
    hr.blocks.put("b", {"by": "new"}, fence=Fence("deploy", 8))
    refused(Code.STALE_FENCE, hr.blocks.set, "b", "by", "old", fence=Fence("deploy", 7))
    assert hr.blocks.get("b").data == {"by": "new"}


def test_the_async_client_has_the_same_operations(hr, deployment):
    async def run():
        async with deployment.async_client(workspace=hr.workspace) as client:
            await client.blocks.put("b", {"n": 1})
            await client.blocks.update("b", lambda data: {"n": data["n"] + 1})
            return await client.blocks.get("b")

    assert asyncio.run(run()).data == {"n": 2}


@pytest.mark.parametrize("bad", ["a\0b", "\ud800", float("nan"), float("inf"), {"\0": 1}, {1}])
def test_what_postgresql_cannot_store_is_refused(hr, bad):
    hr.blocks.put("b", {})
    for call in (
        lambda: hr.blocks.put("b", {"x": bad}),
        lambda: hr.blocks.put("b", {}, meta={"x": bad}),
        lambda: hr.blocks.set("b", "x", bad),
        lambda: hr.blocks.set("b", bad, 1),
        lambda: hr.blocks.append("b", "x", bad),
        lambda: hr.blocks.merge_patch("b", {"x": bad}),
        lambda: hr.blocks.put(bad, {}),
        lambda: hr.blocks.get(bad),
        lambda: hr.blocks.list(contains=[bad]),
    ):
        refused(Code.INVALID_REQUEST, call)
    hr.blocks.set("b", "x", "\\u0000")
    assert hr.blocks.get("b").data == {"x": "\\u0000"}


def test_true_is_not_one_and_large_integers_are_exact(hr):
    hr.blocks.put("b", {"n": 1})
    test = [{"op": "test", "path": "/n", "value": True}]
    refused(Code.PATCH_FAILED, hr.blocks.patch, "b", test)
    assert hr.blocks.put("b", {"n": 1.0}).version == 1
    assert hr.blocks.put("b", {"n": True}).version == 2
    assert hr.blocks.get("b").data["n"] is True
    for number in (9007199254740993, -(10**40) - 1):
        hr.blocks.set("b", "n", number)
        assert hr.blocks.get("b").data == {"n": number}


def test_a_block_grows_to_the_limit_and_no_further(hr):
    def padded(size):
        return {"items": [], "pad": "x" * (size - len(dump({"items": [], "pad": ""})))}

    error = refused(Code.LIMIT_EXCEEDED, hr.blocks.put, "b", padded(DOCUMENT_BYTES + 1))
    assert "1,048,576" in error.message
    hr.blocks.put("b", padded(DOCUMENT_BYTES - 3))
    for item in (1, 2):
        hr.blocks.append("b", "items", item)
    refused(Code.LIMIT_EXCEEDED, hr.blocks.append, "b", "items", 3)
    refused(Code.VERSION_MISMATCH, hr.blocks.put, "b", {}, expected_version=1)
    assert len(dump(hr.blocks.get("b").data)) == DOCUMENT_BYTES
    assert hr.blocks.set("b", "pad", "").version == 4


def test_a_retry_is_stored_once_and_a_changed_one_is_refused(hr):
    hr.blocks.put("b", {})
    first = hr.blocks.append("b", "items", 1, idempotency_key="k")
    hr.blocks.append("b", "items", 2)
    assert hr.blocks.append("b", "items", 1, idempotency_key="k") == first
    refused(Code.IDEMPOTENCY_MISMATCH, hr.blocks.append, "b", "items", 3, idempotency_key="k")
    assert hr.blocks.get("b").data == {"items": [1, 2]}


def test_saves_need_no_projector(new_deployment):
    deployment = new_deployment(partitions=1)
    deployment.start("processor")
    with deployment.client(timeout_seconds=90) as hr:
        block = hr.blocks.put("b", {"n": 0})
        for n in range(1, 21):
            block = hr.blocks.put("b", {"n": n}, expected_version=block.version)
        assert hr.blocks.update("b", lambda data: {"n": data["n"] + 1}).data == {"n": 21}
        assert hr.blocks.rollback("b", 2).data == {"n": 1}
        refused(Code.NOT_FOUND, hr.blocks.get, "b", consistency="eventual")


def test_the_demo_says_who_won_and_why(hr):
    console = Console(record=True, width=100, markup=False)
    demo.show(hr, console)
    lines = [" ".join(line.split()) for line in console.export_text().splitlines()]
    assert "index.status paused user 100 outranks workflow 80 and polling 40" in lines
    assert "faq.seen 3 polling nobody else wrote it" in lines
    assert any(line.endswith("manual, automatic") for line in lines)
