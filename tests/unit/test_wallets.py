import pytest

from headrace_schemas.batches import BatchEnqueued, BatchProgress
from headrace_schemas.errors import Refused
from headrace_schemas.keys import Key
from headrace_schemas.wallets import MAX_CREDITS, CreditsFrozen, SettleBatch, TopUp, wallet_key
from tests.support.batches import BatchWorld


@pytest.fixture
def world():
    world = BatchWorld()
    world.top_up(100)
    return world


def test_a_reference_counts_once_and_gets_its_first_answer(world):
    world.top_up(5, "second")
    world.advance(400 * 86_400)
    assert world.top_up(100).granted == 100
    with pytest.raises(Refused, match=r"IDEMPOTENCY_MISMATCH.*100 credits"):
        world.top_up(101)
    assert world.balance().granted == 105


@pytest.mark.parametrize("amount", [0, -1, 1.5, True, "3", MAX_CREDITS + 1])
def test_an_amount_is_a_positive_whole_number(world, amount):
    with pytest.raises(Refused, match=r"INVALID_REQUEST.*amount"):
        world.top_up(amount, "other")


def test_credits_stay_within_64_bits(world):
    assert world.top_up(MAX_CREDITS - 100, "most").granted == MAX_CREDITS
    with pytest.raises(Refused, match="LIMIT_EXCEEDED"):
        world.top_up(1, "one more")


def test_a_workspace_has_one_wallet(world):
    with pytest.raises(Refused, match="has the id 'credits'"):
        world.send(Key("acme", "wallet", "second"), TopUp(1, "r"))


def test_a_repeated_request_gets_the_first_answer_whatever_has_changed(world):
    first = world.submit([{"a": 1, "b": {"c": 2, "d": 3}}])
    world.set_price(1000)
    world.advance(400 * 86_400)
    again = world.submit([{"b": {"d": 3, "c": 2}, "a": 1}], deadline_seconds=86_400)
    assert (first.idempotent_replay, again.idempotent_replay) == (False, True)
    assert (again.batch_id, again.cost_per_item, again.available_credits) == (
        first.batch_id,
        10,
        90,
    )
    assert len(world.bodies(CreditsFrozen)) == len(world.bodies(BatchEnqueued)) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"items": [True, 2]},
        {"items": [2, 1]},
        {"kind": "other"},
        {"webhook_url": "https://example.com/"},
        {"deadline_seconds": 5},
    ],
)
def test_a_request_id_with_other_content_is_refused(world, change):
    world.submit([1, 2])
    with pytest.raises(Refused, match="IDEMPOTENCY_MISMATCH"):
        world.submit(**{"items": [1, 2]} | change)
    assert world.credits() == (80, 20, 0)


def test_a_request_that_was_too_dear_may_be_sent_again(world):
    with pytest.raises(Refused, match="INSUFFICIENT_CREDITS") as refusal:
        world.submit(range(11))
    assert refusal.value.details == {"required": 110, "available": 100}
    assert not world.bodies(BatchEnqueued)
    world.top_up(10, "second")
    assert world.submit(range(11)).available_credits == 0


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"items": []}, "items"),
        ({"items": range(10_001)}, "items"),
        ({"items": ["\0"]}, r"U\+0000"),
        ({"kind": "headrace.webhook"}, "reserved"),
        ({"webhook_url": "ftp://example.com"}, "webhook_url"),
        ({"deadline_seconds": 0}, "deadline_seconds"),
    ],
)
def test_a_bad_request_moves_no_credit(world, terms, cause):
    with pytest.raises(Refused, match=cause):
        world.submit(**{"items": [1]} | terms)
    assert world.credits() == (100, 0, 0)


def test_the_price_is_fixed_at_the_freeze(world):
    world.submit([1, 2])
    world.set_price(50)
    world.finish(world.claim())
    assert world.credits() == (80, 0, 20)


def test_a_free_kind_needs_no_credits_and_moves_none():
    world = BatchWorld()
    world.set_price(0)
    world.submit([1])
    world.finish(world.claim())
    assert (world.settlement(), world.balance().movements) == (("completed", 1, 0, 0), 0)


def test_a_batch_is_settled_once(world):
    batch_id = world.submit([1]).batch_id
    world.finish(world.claim())
    with pytest.raises(Refused, match="INVALID_STATE"):
        world.send(wallet_key("acme"), SettleBatch(batch_id, BatchProgress(1, 1), world.now))
    assert world.credits() == (90, 0, 10)


def test_batch_ids_sort_by_age(world):
    ids = [world.submit([1], f"r{n}").batch_id for n in range(10)]
    assert ids == sorted(set(ids))
