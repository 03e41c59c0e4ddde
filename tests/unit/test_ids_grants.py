import random
from contextlib import suppress
from itertools import pairwise

import pytest

from headrace_schemas.errors import Code, Refused, Unavailable
from headrace_schemas.ids.sequences import (
    AdvanceSequence,
    GrantIdRange,
    SequenceNearlyExhausted,
    sequence_key,
)
from headrace_schemas.ids.workers import (
    LONGEST_RESERVATION_SECONDS,
    LeaseWorkerId,
    ReleaseWorkerId,
    RenewWorkerId,
    workers_key,
)
from headrace_schemas.keys import Key
from tests.support.ids import change_settings, restored
from tests.support.world import World

ORDERS = sequence_key("w", "shop", "order", 0)
WORKERS = workers_key(0)
T = 10**12
HOUR_MS = 3_600_000


@pytest.fixture
def world():
    return World()


def grant(world, count=10_000, key=ORDERS):
    fact = world.send(key, GrantIdRange("me", count)).body
    return range(fact.first_id, fact.next_id)


def lease(world, clock_ms=0, reserve_seconds=3600):
    return world.send(WORKERS, LeaseWorkerId("me", clock_ms, reserve_seconds)).body


@pytest.mark.parametrize("datacenter", range(8))
def test_a_data_centre_has_a_range_of_its_own(world, datacenter):
    key, start = sequence_key("w", "shop", "order", datacenter), (datacenter + 1) * T
    assert grant(world, key=key) == range(start, start + 10_000)
    world.send(key, AdvanceSequence(start + T - 3))
    assert grant(world, key=key) == range(start + T - 3, start + T)
    with pytest.raises(Refused, match="SEGMENT_EXHAUSTED"):
        grant(world, key=key)


@pytest.mark.parametrize("datacenter", ["8", "00", "-1", "+0", "\u0660", "x"])
def test_no_second_spelling_of_a_data_centre_starts_a_second_counter(world, datacenter):
    with pytest.raises(Refused, match="data centre must be from 0 to 7"):
        grant(world, key=Key("w", "sequence", f"shop/order/{datacenter}"))
    with pytest.raises(Refused, match="data centre must be from 0 to 7"):
        world.send(Key("", "worker_ids", datacenter), LeaseWorkerId("me", 0))


def test_a_sequence_moves_only_forward_and_within_its_range(world):
    grant(world)
    for to, cause in [(T + 9_999, "never moves back"), (2 * T, "outside"), (5, "outside")]:
        with pytest.raises(Refused, match=cause):
            world.send(ORDERS, AdvanceSequence(to))
    world.send(ORDERS, AdvanceSequence(T + 50_000))
    assert grant(world).start == T + 50_000


def test_passing_80_percent_warns_once(world):
    world.send(ORDERS, AdvanceSequence(T + 8 * T // 10))
    assert not world.bodies(SequenceNearlyExhausted)
    grant(world), grant(world)
    assert [fact.remaining for fact in world.bodies(SequenceNearlyExhausted)] == [T // 5 - 10_000]


def test_the_bucket_caps_grants_and_says_when_to_come_back(world):
    change_settings(world, id_burst=15_000, id_rate=1000)
    assert [len(grant(world)), len(grant(world))] == [10_000, 5_000]
    with pytest.raises(Unavailable, match="RATE_LIMIT_EXCEEDED") as refusal:
        grant(world)
    world.advance(refusal.value.details["retry_after_seconds"])
    assert len(grant(world)) == 101
    world.advance(3600)
    assert len(grant(world, 10**6)) == 15_000


@pytest.mark.parametrize("seed", range(20))
def test_greedy_takers_get_no_range_twice_whichever_backup_is_restored(world, seed):
    chance = random.Random(seed)
    change_settings(world, id_burst=50_000, id_rate=1000)
    granted = {sequence_key("w", "shop", tag, 0): [] for tag in "ab"}
    backup = (list(world.events), world.now)
    for _ in range(150):
        world.advance(chance.choice([0, 0.3, 2, 90]))
        if (roll := chance.random()) < 0.08:
            backup = (list(world.events), world.now)
        elif roll < 0.25:
            world = restored(*backup, world.now)
        else:
            key = chance.choice(list(granted))
            with suppress(Unavailable):
                granted[key].append(grant(world, chance.choice([10, 10**6]), key))
    for ranges in granted.values():
        assert len(ranges) > 10
        assert all(earlier.stop <= later.start for earlier, later in pairwise(ranges))


def test_worker_ids_run_out_and_the_longest_free_comes_back_first(world):
    held = [lease(world) for _ in range(256)]
    assert [fact.worker for fact in held] == list(range(256))
    with pytest.raises(Unavailable) as refusal:
        lease(world)
    assert refusal.value.code is Code.NO_AVAILABLE_WORKER_ID
    for worker in (9, 3):
        world.send(WORKERS, ReleaseWorkerId(worker, held[worker].token, held[worker].first_ms + 5))
    again = lease(world)
    assert (again.worker, again.first_ms) == (9, held[9].first_ms + 6)
    assert lease(world).worker == 3


def test_a_lapsed_worker_id_keeps_its_reservation_from_the_next_holder(world):
    first, *_ = [lease(world) for _ in range(256)]
    assert first.last_ms == world.now // 1000 + HOUR_MS
    world.advance(29)
    renewed = world.send(WORKERS, RenewWorkerId(0, first.token, 0)).body
    world.advance(30)
    second = [lease(world) for _ in range(256)][-1]
    assert (second.worker, second.first_ms) == (0, renewed.last_ms + 1)
    for late in (RenewWorkerId(0, first.token, 0), ReleaseWorkerId(0, first.token, 0)):
        with pytest.raises(Refused, match="LEASE_LOST"):
            world.send(WORKERS, late)


def test_after_a_restore_timestamps_lie_above_all_that_can_have_been_reserved(world):
    known = lease(world)
    backup = (list(world.events), world.now)
    world.advance(5)
    greedy = lease(world, clock_ms=2**47, reserve_seconds=LONGEST_RESERVATION_SECONDS)
    for _ in range(2):
        world = restored(*backup, world.now)
        with pytest.raises(Refused, match="LEASE_LOST"):
            world.send(WORKERS, RenewWorkerId(known.worker, known.token, 0))
        world.advance(1)
        fresh = lease(world)
        assert fresh.worker == greedy.worker
        assert greedy.last_ms < fresh.first_ms <= fresh.last_ms
        greedy = fresh
