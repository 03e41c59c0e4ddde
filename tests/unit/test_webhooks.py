import pytest

from headrace_schemas.errors import Refused
from headrace_schemas.fields import SECOND
from headrace_schemas.tasks.queues import queue_key
from headrace_schemas.tasks.workers import AttemptEnd, AttemptResult, Claim, ClaimTasks, FinishTasks
from headrace_schemas.webhooks import (
    WEBHOOK_TASKS,
    DeliveryAttempted,
    GetWebhookSalts,
    RequestDelivery,
    ResendDelivery,
    RotateWebhookSalt,
    check_url,
    delivery_key,
    secret_key,
)
from tests.support.queues import tasks_of
from tests.support.world import START, World

DELIVERY, QUEUE = delivery_key("acme", "b1"), queue_key(WEBHOOK_TASKS)


@pytest.fixture
def world():
    world = World()
    world.send(DELIVERY, RequestDelivery("https://a.test/", "b1", "batch.completed", {"n": 1}))
    return world


def claim(world):
    return tasks_of(world.send(QUEUE, ClaimTasks(Claim("w", limit=10))))


def attempt(world, status, **more):
    [task] = claim(world)
    answer = {"status_code": status, "error": "" if status == 200 else "no", **more}
    world.send(QUEUE, FinishTasks([AttemptResult(task.token, AttemptEnd.COMPLETED, answer)]))
    return task, world.bodies(DeliveryAttempted)[-1].delivery


def test_the_same_message_is_tried_for_about_a_day(world):
    first, state = attempt(world, 500)
    while state.status == "pending":
        assert not claim(world)
        world.advance((state.next_attempt_us - world.now) / SECOND)
        task, state = attempt(world, 500)
        assert (task.idempotency_key, task.payload) == (DELIVERY.id, first.payload)
    assert (state.status, state.attempts) == ("failed", 12)
    assert 21 < (world.now - START) / SECOND / 3600 < 27


def test_a_resend_cuts_a_pause_short_and_repeats_a_delivered_message(world):
    _, state = attempt(world, 429, retry_after_seconds=600)
    assert state.next_attempt_us == world.now + 600 * SECOND
    for attempts in (2, 3):
        world.send(DELIVERY, ResendDelivery())
        world.send(DELIVERY, ResendDelivery())
        _, state = attempt(world, 200)
        assert (state.status, state.attempts) == ("delivered", attempts)
    world.advance(86_400)
    assert not claim(world)
    with pytest.raises(Refused, match="NOT_FOUND"):
        world.send(DELIVERY._replace(workspace="other"), ResendDelivery())


def test_gone_ends_a_delivery(world):
    assert attempt(world, 410)[1].status == "failed"


def test_a_dead_worker_costs_one_attempt(world):
    claim(world)
    world.advance(30)
    assert "lease lapsed" in world.bodies(DeliveryAttempted)[0].error
    world.advance(2)
    assert attempt(world, 200)[1].attempts == 2


def test_the_last_salt_signs_until_the_overlap_ends(world):
    key = secret_key("acme")
    first = world.send(key, GetWebhookSalts())
    second = world.send(key, RotateWebhookSalt(60))
    assert first.previous is None and second.previous == first.salt != second.salt
    world.advance(60)
    later = world.send(key, GetWebhookSalts())
    assert (later.salt, later.previous) == (second.salt, None)


@pytest.mark.parametrize(
    "url", ["", "a.test", "ftp://a.test", "http://", "http://a.test:99999", "http://a.test/\r\nx"]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(Refused, match="webhook_url"):
        check_url(url)
