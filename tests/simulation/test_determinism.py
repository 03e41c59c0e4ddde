"""Decisions depend on the command log and the number of the rules, and on nothing else."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from headrace_log.topics import Topic
from headrace_schemas import codec
from headrace_schemas.errors import Code, Refused
from headrace_streams.deciders import RULES, all_deciders
from headrace_streams.deciders.tasks import attempts
from headrace_streams.runtime import partition as partition_module
from headrace_streams.runtime.journal import KafkaJournal
from headrace_streams.runtime.outbox import KafkaOutbox
from headrace_streams.runtime.partition import Partition
from tests.simulation import golden
from tests.simulation.disk import MemoryStore
from tests.simulation.kafka import CONFIG
from tests.simulation.librdkafka import connected_to
from tests.simulation.processors import Host
from tests.simulation.world import World, run

GOLDEN = json.loads(golden.DIGESTS.read_text())
_ELSEWHERE = """
from tests.simulation import golden, world
print(golden.digest(golden.decide(7)), *[world.run(seed).digest() for seed in range(6)])
"""


def test_changed_decisions_need_a_new_rules_number():
    decisions = golden.decide()
    assert golden.digest(decisions) == GOLDEN.get(str(RULES)), golden.__doc__
    kinds = {codec.decode(raw).kind for it in decisions for events in it.events for raw in events}
    assert kinds == set(all_deciders()), "the simulation must have callers for every kind"


def test_the_golden_digest_notices_a_small_change_of_rules(monkeypatch):
    before = golden.digest(golden.decide())
    monkeypatch.setattr(attempts, "MAX_BACKOFF_SECONDS", 1)
    assert golden.digest(golden.decide()) != before


def test_other_hash_seeds_and_batch_boundaries_give_the_same_bytes():
    here = [golden.digest(golden.decide(1)), *[run(seed).digest() for seed in range(6)]]
    for hash_seed in ("1", "2"):
        printed = subprocess.check_output(
            [sys.executable, "-c", _ELSEWHERE],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            text=True,
        )
        assert printed.split() == here


@pytest.fixture
def world():
    with connected_to((world := World(0)).cluster):
        yield world


def take(world):
    log = world.cluster.log
    journal, store = KafkaJournal(CONFIG, log, 0), MemoryStore(world.faults)
    return Partition(journal, store, world.deciders, KafkaOutbox(CONFIG, log), Host(world, "host"))


def test_other_rules_refuse_a_partition_that_was_not_handed_over(world, monkeypatch):
    take(world)
    checkpoints = world.cluster.records(Topic.CHECKPOINTS, 0)
    with monkeypatch.context() as upgrade, pytest.raises(Refused, match="other rules") as refusal:
        upgrade.setattr(partition_module, "RULES", RULES + 1)
        take(world)
    assert refusal.value.code is Code.MISCONFIGURED
    assert world.cluster.records(Topic.CHECKPOINTS, 0) == checkpoints

    old = take(world)  # the remedy that the refusal names
    old.commit(old.seal(last=True))
    monkeypatch.setattr(partition_module, "RULES", RULES + 1)
    assert take(world).checkpoint.rules == RULES + 1
