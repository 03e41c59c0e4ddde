import json
import random
from hashlib import sha256

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from headrace.files.definitions import placed, read_definition, to_yaml
from headrace_schemas.errors import Code, Refused
from headrace_schemas.workflows import messages
from headrace_schemas.workflows.definitions import to_definition
from headrace_schemas.workflows.plans import content_hash
from headrace_schemas.workflows.references import resolve
from headrace_streams.deciders.workflows import budget
from tests.support.blocks import refused
from tests.support.workflows import FlowWorld, dag, ref, sleep

CODE = {"name": "f", "language": "python", "source": "def main(*_): ...", "parameters": {"n": 1}}


@pytest.fixture
def world():
    return FlowWorld()


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_hashes_follow_the_rfc_8785_vectors(shared_data, name):
    given, canonical = (shared_data / "jcs" / side / f"{name}.json" for side in ("input", "output"))
    assert (
        content_hash(json.loads(given.read_bytes())) == sha256(canonical.read_bytes()).hexdigest()
    )


def test_the_quick_way_to_hash_agrees_with_rfc_8785():
    rng = random.Random(1)
    texts = ["", "a", "1e5", 'é\\"\n\x1f\x7f', "\uffff", "\U0001f600", "\u2028"]
    numbers = [0, -1, 10**15, 2**53 - 1, 1.0, -0.0, 1e16, 1e21, 1e-7, 1.5]

    def any_value(depth):
        match rng.randrange(4) if depth else 0:
            case 1:
                return [any_value(depth - 1) for _ in range(rng.randrange(3))]
            case 2 | 3:
                return {key: any_value(depth - 1) for key in rng.sample(texts, rng.randrange(4))}
        return rng.choice([*texts, rng.choice(numbers), rng.choice(numbers), True, None])

    for _ in range(3000):
        value = any_value(2)
        assert content_hash(value) == sha256(rfc8785.dumps(value)).hexdigest()


def test_code_gets_a_version_for_another_hash_and_not_for_another_spelling(world):
    for n in (1, 1.0, True, True):
        world.publish(dag(a={"code": "f"}) | {"node_code": [CODE | {"parameters": {"n": n}}]})
    published = [body.code for body in world.bodies(messages.NodeCodePublished)]
    assert [repr(code.spec.parameters["n"]) for code in published] == ["1", "True"]


@pytest.mark.parametrize("limit", ["MAX_VALUES", "STORED_CODE_BYTES"])
def test_a_publication_past_its_budget_is_refused_from_level_2(world, monkeypatch, limit):
    world.publish(dag(a={}) | {"node_code": [CODE | {"parameters": {"n": [1] * 100}}]})
    monkeypatch.setattr(budget, limit, 100)
    refused(Code.LIMIT_EXCEEDED, world.publish, dag(a={"code": "f"}))
    world.level = 1
    assert world.publish(dag(a={"code": "f"})).created


@pytest.mark.parametrize(("level", "inline"), [(1, 600), (2, 4 * 2**20 // 8004)])
def test_one_decision_puts_only_so_many_payloads_inline(level, inline):
    world = FlowWorld(level=level)
    world.run(dag(**{f"n{number}": {} for number in range(600)}), input="x" * 8000)
    tasks = world.claim() + world.claim()
    assert len(tasks) == 600
    assert sum("input" in task.payload for task in tasks) == inline


def test_a_node_hash_is_of_its_canonical_content(world):
    world.publish(dag(a={"config": {"b": 1.0, "a": "é"}}))
    [node] = world.bodies(messages.WorkflowPublished)[0].plan.nodes
    assert node.hash == sha256('{"config":{"a":"é","b":1},"handler":"noop"}'.encode()).hexdigest()


def test_only_new_content_makes_a_version(world):
    first = world.publish(dag("a>b a>c", a={"config": {"x": 1, "y": 2}}))
    reordered = dag("a>c a>b a>b", a={"config": {"y": 2, "x": 1}})
    reordered["nodes"].reverse()
    again = world.publish(reordered)
    changed = world.publish(dag("a>b a>c", a={"config": {"x": True, "y": 2}}))
    assert (first.version, again.version, changed.version) == (1, 1, 2)
    assert first.hash == again.hash != changed.hash and not again.created
    assert len(world.events) == 2


def test_each_later_key_enters_the_hash_only_when_present_and_is_exported(world):
    plain = world.publish(dag("a>b"))
    assert world.publish(dag("a>b:done", b={"join": "all", "meta": {}})).hash == plain.hash
    definitions = [
        dag("a>b:failed"),
        dag("a>b") | {"deadline_seconds": 5},
        dag("a>b", b={"when": ref("/input", exists=True)}),
        dag("a>b", b={"join": "any"}),
        dag("a>b", b={"for_each": []}),
        dag("a>b", b={"for_each": [], "concurrency": 2}),
        dag("a>b", b={"signal": "noop"}),
        dag("a>b", b={"input": 0}),
        dag("a>b", b={"meta": {"x": 40}}),
    ]
    hashes = [world.publish(definition).hash for definition in definitions]
    assert len({plain.hash, *hashes}) == len(definitions) + 1
    published = world.bodies(messages.WorkflowPublished)[1:]
    assert [to_definition(body.plan) for body in published] == definitions


def test_node_code_is_versioned_and_shared_and_its_hashes_travel(world):
    world.publish(dag(a={"code": "f"}) | {"node_code": [CODE | {"source": "old"}]})
    assert world.publish(dag(a={"code": "f"}) | {"node_code": [CODE]}).version == 2
    shared = world.publish(dag(name="other", b={"code": "f"}))
    plan = world.bodies(messages.WorkflowPublished)[-1].plan
    assert (plan.code[0].version, plan.code[0].hash) == (
        2,
        sha256(b"def main(*_): ...").hexdigest(),
    )
    assert FlowWorld().publish(to_definition(plan)).hash == shared.hash


def test_triggers_swap_paths_retire_and_never_share_a_route(world):
    def hooked(name="flow", **paths):
        hooks = [{"name": hook, "path": path} for hook, path in paths.items()]
        return world.publish(dag(name=name, a={}) | {"webhooks": hooks})

    hooked(one="/x", two="y/z")
    assert hooked(one="y/z", two="x").version == 1
    for clash, place in (({"three": "x"}, "path"), ({"one": "free"}, "name")):
        with pytest.raises(Refused, match=rf"webhooks\[0\].{place}: .*'flow'"):
            hooked("other", **clash)
    hooked(one="y/z")
    hooked("other", three="x")
    published = [(b.trigger.name, b.version) for b in world.bodies(messages.TriggerPublished)]
    assert published == [("one", 1), ("two", 1), ("one", 2), ("two", 2), ("three", 1)]


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (dag("s>a a>b b>c c>a"), r"links\[\d\]: a cycle: a -> b -> c -> a"),
        (dag("a>a"), r"links\[0\]: a cycle: a -> a"),
        (dag(a={}) | {"links": [{"from": "a", "to": "z"}]}, r"links\[0\].to: unknown node 'z'"),
        (dag(a={}, b={"id": "a"}), r"nodes\[1\].id: duplicate id 'a', first at nodes\[0\]"),
        (dag(a={"retrys": 1}), r"nodes\[0\].retrys: unknown key 'retrys'"),
        (dag(a={}) | {"link": []}, "link: unknown key 'link'"),
        (dag(a={"retries": -1}), r"nodes\[0\].retries: it must be at least 0"),
        (dag(a={"code": "f", "handler": "h"}), "exactly one of"),
        (dag(a={"code": "f"}), r"nodes\[0\].code: unknown node code 'f'"),
        (dag(a={"handler": "headrace.webhook"}), "reserved"),
        (dag(a={"config": {"n": 2**53 + 1}}), r"nodes\[0\].config: 9007199254740993"),
        (dag(a=sleep("soon")), r"nodes\[0\].config: `seconds` must be a number, not text"),
        (dag(a={"handler": "http", "config": {"uri": "x"}}), "unknown key 'uri'"),
        (dag(a={"handler": "set_block"}), "needs 'block_id'"),
        (dag(a={"when": True}), r"nodes\[0\].when: a condition has a `\$ref` and one of"),
        (dag(a={"when": ref("/input", lt=1, gt=0)}), r"nodes\[0\].when: a condition has"),
        (dag(a={"when": {"not": ref("/input", equal=1)}}), r"when.not.equal: unknown key 'equal'"),
        (dag(a={"when": {"all": [ref("/input", in_=1)]}}), r"all\[0\].in: `in` takes a list"),
        (dag(a={"when": {"any": []}}), r"when.any: `any` takes a list of one or more"),
        (dag(a={"when": ref("/input", exists=1)}), "when.exists: `exists` takes true or false"),
        (dag(a={"when": ref("/input", lt=None)}), "when.lt: `lt` takes a number or text"),
        (dag(a={"when": ref("/item", equals=1)}), r"when.\$ref: a reference here begins with"),
        (dag(a={}, b={"when": ref("/parents/a", equals=1)}), "no link leads from 'a' to 'b'"),
        (dag("a>b", b={"input": ref("/errors/a")}), "'b' never runs after a failure"),
        (dag(a={"input": {"k": [ref("input/x")]}}), r"nodes\[0\].input.k\[0\].\$ref: a ref"),
        (dag("a>b:error"), r"links\[0\].on: it cannot be 'error'"),
        (dag("a>b a>b:failed"), r"links\[1\].on: 'a' and 'b' already have a link on done"),
        (dag("a>b", b={"join": "some"}), r"nodes\[1\].join: it cannot be 'some'"),
        (dag(a={"join": "any"}), r"nodes\[0\].join: no link leads to 'a'"),
        (dag(a={"for_each": "/input"}), r"nodes\[0\].for_each: it takes a list, or a reference"),
        (dag(a={"for_each": [0] * 10_001}), "for_each: it takes at most 10,000"),
        (
            dag(a={"for_each": [], "concurrency": 0}),
            r"nodes\[0\].concurrency: it must be at",
        ),
        (dag(a={"concurrency": 2}), r"nodes\[0\].concurrency: only a node with `for_each`"),
        (dag(a={"signal": "go", "handler": "h"}), "one of handler, code, workflow and signal"),
        (dag(a={"signal": "go", "retries": 1}), r"nodes\[0\].retries: a node that waits"),
        (dag(a={"signal": "go", "for_each": []}), r"nodes\[0\].for_each: a node that waits"),
        (dag(a={"meta": [1]}), r"nodes\[0\].meta: it must be an object, not a list"),
        (dag(a={"meta": {"n": 2**53 + 1}}), r"nodes\[0\].meta: 9007199254740993"),
        (dag(a={}) | {"deadline_seconds": 0}, "deadline_seconds: it must be above 0"),
        (dag(), "needs a node"),
        (dag(**{f"n{i}": {} for i in range(10_001)}), "10,001 nodes; the limit is 10,000"),
    ],
)
def test_a_fault_is_refused_with_its_name_and_place(world, definition, message):
    with pytest.raises(Refused, match=message):
        world.publish(definition)
    assert not world.events


def test_shared_code_cannot_make_a_plan_too_large_for_a_run(world):
    for n in range(9):
        code = CODE | {"name": f"f{n}", "source": "#" * 1_000_000}
        world.publish(dag(a={}) | {"node_code": [code]})
    with pytest.raises(Refused) as refused:
        world.publish(dag(**{f"n{n}": {"code": f"f{n}"} for n in range(9)}))
    assert refused.value.code is Code.LIMIT_EXCEEDED


def test_references_are_filled_once_and_within_bounds():
    payload = {"input": {"a/b": [{"$ref": "/input"}], "big": "x" * 600_000}}
    config = {"x": [{"$ref": "/input/a~1b/0"}], "schema": {"$ref": "#/defs"}}
    assert resolve(config, lambda: payload) == config | {"x": [{"$ref": "/input"}]}
    with pytest.raises(Refused, match="finds no '1'"):
        resolve({"x": {"$ref": "/input/a~1b/1"}}, lambda: payload)
    with pytest.raises(Refused, match="the limit is"):
        resolve({"x": [{"$ref": "/input/big"}] * 1000}, lambda: payload)


YAML = """\
name: on

nodes:
  - &base
    id: no
    handler: noop
    config: {on: yes, day: 2026-12-25, at: 12:30, 404: off, sign: =, mode: 0755, real: true}
  - <<: *base
    id: b
"""


def saved(tmp_path, text, name="flow.yaml"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "text", [YAML, "\ufeff" + YAML.replace("\n", "\r\n"), YAML.rstrip(), YAML.encode("utf-16")]
)
def test_yaml_keeps_the_meaning_that_people_give_it(tmp_path, text):
    words = {"on": "yes", "day": "2026-12-25", "at": "12:30", "404": "off", "sign": "="}
    node = {"id": "no", "handler": "noop", "config": words | {"mode": 755, "real": True}}
    assert read_definition(saved(tmp_path, text)) == {
        "name": "on",
        "nodes": [node, node | {"id": "b"}],
    }


TEXTS = ["2026_03_07", "1_0.5", "1_0e3", "0b11", "0x_1", "-0x1F", "+0o7", "0_", "-_", "._", "1:30"]
NUMBERS = {"-12": -12, "007": 7, "0o17": 15, "0x1F": 31, "1e3": 1e3, "1.": 1.0, "-.5e3": -500.0}


@pytest.mark.parametrize(("written", "value"), [*zip(TEXTS, TEXTS, strict=True), *NUMBERS.items()])
def test_a_number_is_only_what_yaml_1_2_calls_one(tmp_path, written, value):
    read = read_definition(saved(tmp_path, f"id: {written}"))["id"]
    assert (read, type(read)) == (value, type(value))
    assert read_definition(saved(tmp_path, to_yaml({"id": written}))) == {"id": written}


@pytest.mark.parametrize("text", ["n: !!int 1_000", "%YAML 1.1\n---\nn: 1_000"])
def test_a_file_can_ask_for_the_numbers_of_yaml_1_1(tmp_path, text):
    assert read_definition(saved(tmp_path, text)) == {"n": 1000}


def test_a_merged_key_can_be_overridden_at_each_step(tmp_path):
    text = "a: &a {x: 1, y: 1}\nb: &b {<<: *a, x: 2}\nc: {<<: [*b, *a], y: 3}\nd: {<<: *b}"
    read = read_definition(saved(tmp_path, text))
    assert (read["c"], read["d"]) == ({"x": 2, "y": 3}, {"x": 2, "y": 1})


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.yaml", YAML + "    retrys: 1\n", r"f.yaml:10: nodes\[1\].retrys: unknown key"),
        ("f.yaml", YAML + "links:\n- from: b\n  to: c\n", r"f.yaml:12: .* unknown node 'c'"),
        ("f.yaml", YAML + "name: twice\n", r"line 10, column 1: .*duplicate key \"name\""),
        ("f.yaml", YAML + "    id: c\n", r"line 10, column 5: .*duplicate key \"id\""),
        ("f.yaml", "a:\n  <<: {b: 1,\n    b: 2}", r"line 3, column 5: .*duplicate key \"b\""),
        ("f.yaml", "a:\n  <<: {}\n  <<: {b: 1}", r"line 3, column 3: .*duplicate key \"<<\""),
        ("f.yaml", "<<: {a: 1}\n1: x\n'1': y", r"line 3, column 1: .*duplicate key \"1\""),
        ("f.yaml", YAML + "    timeout_seconds: 86_400\n", r"f.yaml:10: nodes\[1\].timeout_"),
        ("f.yaml", "name: [", "f.yaml: line"),
        ("f.yaml", "", "one mapping"),
        ("f.yaml", b"name: caf\xe9", "cannot be read"),
        ("f.yaml", "%YAML 1.3\n---\nname: x", "cannot be read: version"),
        ("f.yaml", "retries: !!int", "cannot be read"),
        ("f.yaml", "a: &a [*a]", "nested too deep"),
        ("f.yaml", BOMB, "too large"),
        ("f.json", '\ufeff{"name": "x",\n"nodez": []}', "f.json:2: nodez: unknown key"),
        ("f.json", '{"name": "x", "name": "y"}', "'name' twice"),
        ("f.json", '{"schemaVersion": "1.5", "workflow": {}}', "give --handler"),
    ],
)
def test_a_files_fault_is_refused_with_its_line(world, tmp_path, name, text, message):
    path = saved(tmp_path, text, name)
    with pytest.raises(Refused, match=message):
        definition = read_definition(path)
        with placed(path):
            world.publish(definition)


TEXT = st.text(" \n\t\r#:-'\"a1.e\x85\u2028é😀") | st.sampled_from(
    ["on", "null", "1e3", "0o7", "2026-01-01", "<<", "=", "~", "def f():\n    pass\n\n"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@given(VALUES)
def test_exported_yaml_reads_back_exactly(tmp_path_factory, value):
    path = saved(tmp_path_factory.getbasetemp(), to_yaml({"config": value}))
    assert json.dumps(read_definition(path)) == json.dumps({"config": value})
