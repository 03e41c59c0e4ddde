import random
from itertools import pairwise

import pytest

from headrace_schemas.errors import Refused, Unavailable
from headrace_schemas.fields import SECOND
from headrace_schemas.keys import Key
from headrace_schemas.leases import (
    AcquireLease,
    LeaseGranted,
    ReleaseLease,
    RenewLease,
)
from headrace_streams.deciders.base import PARKED, ROOT
from headrace_streams.deciders.leases import decider
from tests.support.ids import restored
from tests.support.world import World

DEPLOY = Key("w", "lease", "deploy")


@pytest.fixture
def world():
    return World()


def acquire(world, holder, ttl=30, wait=5, key=DEPLOY):
    reply = world.send(key, AcquireLease(holder, ttl, wait), command_id=holder)
    return reply if reply is PARKED else reply.body


def test_a_held_lease_is_refused_at_once_or_after_the_wait_and_holds_up_no_other(world):
    acquire(world, "a")
    with pytest.raises(Refused, match=r"LEASE_HELD.*held by 'a'"):
        acquire(world, "b", wait=0)
    assert acquire(world, "c") is PARKED
    assert acquire(world, "d", key=DEPLOY._replace(id="other")).holder == "d"
    world.advance(4.9)
    assert not world.answers
    world.advance(0.1)
    assert world.answers["c"].code == "LEASE_HELD"


def test_a_lease_lapses_by_the_logs_time_and_its_holder_cannot_touch_the_next(world):
    old = acquire(world, "a", ttl=10)
    acquire(world, "b", wait=60)
    world.advance(9)
    assert world.send(DEPLOY, RenewLease(old.token)).body.expires_us == world.now + 10 * SECOND
    world.advance(9.9)
    assert not world.answers
    world.advance(0.1)
    new = world.answers["b"].body
    assert new.token > old.token
    for late in (RenewLease(old.token), ReleaseLease(old.token), ReleaseLease(new.token, "a")):
        with pytest.raises(Refused, match=r"LEASE_LOST.*held by 'b'"):
            world.send(DEPLOY, late)


def test_after_an_outage_those_who_gave_up_are_passed_over(world):
    acquire(world, "a", ttl=1), acquire(world, "gone", wait=5), acquire(world, "patient", wait=300)
    world.advance(100)
    assert [fact.holder for fact in world.bodies(LeaseGranted)] == ["a", "patient"]
    assert world.answers["gone"].code == "LEASE_HELD"


def test_a_request_that_lay_in_the_log_for_a_third_of_its_lease_may_be_retried(world):
    world.waited = 10 * SECOND + 1
    with pytest.raises(Unavailable, match="a third"):
        acquire(world, "a")
    assert acquire(world, "a", ttl=31).holder == "a"


def test_the_line_has_a_bound(world, monkeypatch):
    monkeypatch.setattr(decider, "MAX_WAITING", 2)
    acquire(world, "a"), acquire(world, "b"), acquire(world, "c")
    with pytest.raises(Unavailable, match="2 wait"):
        acquire(world, "d")


def test_tokens_grow_across_a_restore_of_an_older_backup(world):
    acquire(world, "a", ttl=1)
    backup = (list(world.events), world.now)
    world.advance(2)
    lost = acquire(world, "b")
    assert acquire(restored(*backup, world.now + 1), "c").token > lost.token


@pytest.mark.parametrize("seed", range(20))
def test_the_line_agrees_with_a_plain_list(world, seed):
    chance, line, holder, expires, order = random.Random(seed), [], None, 0, []
    for second in range(300):
        name, roll = f"h{second}", chance.random()
        if roll < 0.6:
            ttl, wait = chance.randint(1, 9), chance.randint(1, 20) + 0.25
            acquire(world, name, ttl, wait)
            line.append((name, ttl, second + wait))
        elif roll < 0.75 and holder:
            world.send(DEPLOY, ReleaseLease(world.part(DEPLOY, ROOT).token, holder))
            holder = None
        for now in (second, second + 1):
            if now > second:
                world.advance(1)
            line = [waiter for waiter in line if waiter[2] > now]
            holder = holder if now < expires else None
            if line and not holder:
                holder, ttl, _ = line.pop(0)
                expires = now + ttl
                order.append(holder)
        assert len(world.rows) == len(line) + bool(order)
    grants = world.bodies(LeaseGranted)
    assert [grant.holder for grant in grants] == order
    assert all(earlier.token < later.token for earlier, later in pairwise(grants))
    assert world.part(DEPLOY, ROOT).waiting == len(line)
