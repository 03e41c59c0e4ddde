import pytest

from headrace_schemas.blocks import BlockDeleted
from headrace_schemas.blocks.commands import DeleteBlock, RollBackBlock
from headrace_schemas.errors import Code
from headrace_schemas.leases import Fence
from headrace_streams.deciders.blocks.fences import MAX_FENCES
from tests.support.blocks import OneBlock, refused

KEYS = {"merge_keys": {"l": "k"}}


def items(**values):
    return {"l": [{"k": key, "v": value} for key, value in values.items()]}


def test_a_write_owns_just_what_it_changed():
    block = OneBlock({"a": {"x": 1, "y": 1}, "gone": 1, "l": [1, 2]})
    assert block.owners == {}
    block.put({"a": {"x": True, "y": 1.0}, "l": [1, 3], "new": {"z": 1}}, "user")
    assert set(block.owners) == {"/a/x", "/gone", "/l/1", "/new"}


def test_an_overwrite_yields_to_owners_unless_forced_or_current():
    block = OneBlock({"a": 0, "b": 0})
    block.set("a", 1, "user")
    assert block.put({"a": 1, "b": 1}, "polling").version == 3
    error = refused(Code.OUTRANKED, block.put, {"b": 2}, "polling", ttl_seconds=1)
    assert [field["field_path"] for field in error.details["fields"]] == ["/a"]
    assert block.read().expires_at_us == 0
    assert block.put({"a": 2, "b": 1}, "polling", expected_version=3).version == 4
    block.set("a", 3, "user")
    block.put({"a": 4, "b": 1}, "polling", force=True)
    assert block.owners == {"/a": "polling", "/b": "polling"}


def test_only_a_change_of_content_makes_a_version():
    block = OneBlock({"a": 1, "b": 2})
    block.put({"b": 2.0, "a": 1})
    assert len(block.world.events) == 1
    assert block.put(block.data, type="t").version == 2
    assert block.put(block.data, meta={"x": 1}).version == 3
    assert block.put(block.data, meta={"x": True}).version == 4
    last = block.put({})
    assert (last.type, last.meta) == ("t", {"x": True})


def test_a_very_wide_change_is_owned_whole_and_checked_exactly():
    block = OneBlock({"wide": dict.fromkeys(map(str, range(2000)), 0)})
    block.set("wide.7", 1, "user")
    assert block.put({"wide": dict.fromkeys(map(str, range(2000)), 1)}).changed == ["/wide"]
    assert block.owners == {"/wide/7": "user", "/wide": "workflow"}


def test_versions_go_on_after_a_delete():
    block = OneBlock("first")
    refused(Code.VERSION_MISMATCH, block.put, "x", expected_version=0)
    refused(Code.VERSION_MISMATCH, block.send, DeleteBlock(expected_version=2))
    block.send(DeleteBlock(expected_version=1))
    refused(Code.NOT_FOUND, block.put, "x", expected_version=1)
    refused(Code.NOT_FOUND, block.set, "a", 1)
    assert block.put("second", expected_version=0).version == 2
    for version in (0, 1, 3):
        refused(Code.VERSION_MISMATCH, block.merge, version, "x")


def test_rollback_is_a_new_version():
    block = OneBlock("one")
    refused(Code.INVALID_STATE, block.send, RollBackBlock())
    block.put("two", "user", type="t", meta={"m": 1})
    back = block.send(RollBackBlock(source="polling"))
    assert (back.version, back.data, back.type, back.meta) == (3, "one", "block", {})
    refused(Code.NOT_FOUND, block.send, RollBackBlock(4))
    block.send(DeleteBlock())
    assert (block.send(RollBackBlock(2)).version, block.data) == (4, "two")


def test_expiry_counts_from_the_last_accepted_write():
    block = OneBlock({})
    block.put({"a": 1}, ttl_seconds=10)
    block.world.advance(9)
    block.set("a", 1)
    block.world.advance(9)
    assert block.set("a", 2, "polling") == "outranked"
    block.world.advance(1)
    assert [body.operation for body in block.world.bodies(BlockDeleted)] == ["expire"]
    block.put({}, ttl_seconds=10)
    block.put({}, ttl_seconds=0)
    block.world.advance(100)
    assert block.version == 3


def test_a_token_is_remembered_from_a_write_of_nothing_and_past_a_delete():
    block = OneBlock({})
    block.put({}, fence=Fence("a", 5))
    block.send(DeleteBlock())
    refused(Code.STALE_FENCE, block.put, {}, fence=Fence("a", 4))
    block.put({}, fence=Fence("a", 5))
    assert block.set("x", 1, fence=Fence("b", 1)) == "applied"


def test_a_forgotten_lease_still_refuses_its_old_tokens():
    block = OneBlock({})
    for n in range(MAX_FENCES + 5):
        block.put({}, fence=Fence(f"l{n}", 10 + n))
    assert len(block.world.events[-1].body.fences) == MAX_FENCES + 1
    for n in range(MAX_FENCES + 5):
        refused(Code.STALE_FENCE, block.put, {}, fence=Fence(f"l{n}", 9 + n))


@pytest.mark.parametrize(
    ("source", "both", "lost"),
    [("user", "mine", []), ("workflow", "mine", []), ("polling", "theirs", ["/o/both"])],
)
def test_a_merge_keeps_both_sides_and_priority_settles_a_clash(source, both, lost):
    block = OneBlock({"o": {"both": 0, "a": 0, "b": 0}, "gone": 0})
    block.put({"o": {"both": "theirs", "a": 1, "b": 0}, "gone": 0})
    assert block.merge(1, {"o": {"both": "mine", "a": 0, "b": 1}}, source) == lost
    assert block.data == {"o": {"both": both, "a": 1, "b": 1}}


def test_a_merge_is_against_who_changed_the_field_since_its_base():
    block = OneBlock({"l": [0, 0]})
    block.set("l.0", 1, "user")
    block.set("l.1", 1, "polling")
    assert block.merge(1, {"l": [0, 0, 5]}) == ["/l"]
    assert block.merge(2, {"l": [1, 0, 5]}) == []
    assert block.data == {"l": [1, 0, 5]}


def test_meta_and_type_merge_too():
    block = OneBlock({})
    block.put({}, type="t", meta={"a": 1})
    block.merge(1, {}, type="block", meta={"b": 1})
    assert (block.read().type, block.read().meta) == ("t", {"a": 1, "b": 1})


def test_keyed_items_merge_by_identity_and_keep_their_owners():
    block = OneBlock(items(a=0, b=0, c=0))
    block.set("l.1.v", 1, "user")
    assert block.merge(1, items(d=0, c=2, b=2), "polling", **KEYS) == ["/l/1/v"]
    assert block.data == items(d=0, c=2, b=1)
    assert [path for path, source in block.owners.items() if source == "user"] == ["/l/2/v"]


def test_a_lower_source_cannot_bring_back_a_removed_item():
    block = OneBlock(items(a=0, b=0))
    block.patch({"op": "remove", "path": "/l/1"}, source="user")
    assert block.merge(1, items(a=0, b=1), "polling", **KEYS) == ["/l/-"]
    assert block.merge(1, items(a=0, b=1), "polling") == ["/l"]
    refused(Code.OUTRANKED, block.put, items(a=0, b=1), "polling")
    assert block.data == items(a=0)


def test_an_overwrite_may_move_an_owned_item_but_not_drop_it():
    block = OneBlock(items(a=0, b=0))
    block.set("l.0.v", 1, "user")
    assert block.put(items(b=0, a=1), "polling", **KEYS).changed == ["/l"]
    assert block.owners == {"/l/1/v": "user"}
    refused(Code.OUTRANKED, block.put, items(b=0, c=1), "polling", **KEYS)


def test_a_list_with_repeated_keys_is_one_value():
    block = OneBlock(items(a=0))
    block.put({"l": [{"k": "a"}, {"k": "a"}]}, "user")
    assert block.merge(1, items(a=0, b=0), **KEYS) == ["/l"]
