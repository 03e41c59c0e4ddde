import asyncio
import json
import sys
import threading
from collections import Counter

import pytest

from headrace_schemas.errors import Refused
from headrace_schemas.limits import DOCUMENT_BYTES
from headrace_schemas.tasks.nouns import TaskError
from headrace_schemas.webhooks import WEBHOOK_TASKS
from headrace_workers.worker import Worker
from tests.support.receiver import Receiver, serving
from tests.support.waiting import wait_until

APP = """
import pathlib, threading
from headrace_workers.worker import Worker

worker = Worker(shutdown_seconds=1)

@worker.handler({kind!r})
def work(task):
    pathlib.Path(task.payload).touch()
    while task.payload == "hangs" or not pathlib.Path("stopping").exists():
        threading.Event().wait(0.01)
"""


@pytest.fixture
def kind(hr):
    """A kind that no other test serves, and credits to pay for it."""
    hr.wallets.top_up(10**6, reference="test")
    return f"kind-{hr.workspace}"


@pytest.fixture
def worker(deployment):
    return Worker(shutdown_seconds=0, **deployment.addresses)


def ended(hr, accepted):
    hr.batches.wait(accepted.batch_id, timeout_seconds=90)
    return hr.batches.tasks(accepted.batch_id).items


def test_a_small_batch_overtakes_another_workspaces_large_one(hr, kind, worker, deployment):
    other, calls = hr.using(workspace=f"{hr.workspace}-small"), Counter()
    other.wallets.top_up(100, reference="test")

    @worker.handler(kind)
    async def count(task):
        calls[task.workspace] += 1

    large = hr.batches.submit(range(10_000), kind=kind)
    with serving(worker):
        wait_until(lambda: calls)
        accepted = other.batches.submit(range(10), kind=kind)
        small = other.batches.wait(accepted.batch_id, timeout_seconds=90)
        hr.batches.cancel(large.batch_id)
    assert small.status == "completed"
    assert hr.batches.get(large.batch_id).succeeded_count > 0
    query = "SELECT count(*) FROM headrace.tasks WHERE batch_id = %s AND ended_at <= %s"
    assert 0 < deployment.sql(query, large.batch_id, small.ended_at)[0]["count"] < 1000


def test_by_default_three_tasks_of_each_of_five_batches_run(hr, kind, worker):
    release, running = threading.Event(), []

    @worker.handler(kind)
    def hold(task):
        running.append(task.batch_id)
        release.wait()

    batches = [hr.batches.submit(range(5), kind=kind) for _ in range(7)]
    wait_until(lambda: hr.tasks.open_count() == 35)
    with serving(worker):
        wait_until(lambda: len(running) >= 15)
        assert [seen.kind for seen in hr.tasks.workers(kind=kind)] == [kind]
        assert list(Counter(running).values()) == [3] * 5
        release.set()
        assert {task.status for batch in batches for task in ended(hr, batch)} == {"succeeded"}
    assert (len(running), hr.tasks.open_count()) == (35, 0)


def test_a_bad_handler_fails_its_own_task_with_the_cause(hr, kind, worker):
    release = threading.Event()

    def refuses():
        raise TaskError("no such file \0 \ud800", retryable=False)

    cases = {
        "raises": (lambda: 1 / 0, 3, "ZeroDivisionError: division by zero"),
        "exits": (lambda: sys.exit(3), 3, "SystemExit: 3"),
        "hangs": (release.wait, 3, "timed out after 1 s"),
        "awaits": (lambda: asyncio.Event().wait(), 3, "timed out after 1 s"),
        "refuses": (refuses, 1, "no such file \ufffd \ufffd"),
        "large": (lambda: "x" * DOCUMENT_BYTES, 1, "the limit is 1,048,576"),
        "set": (lambda: {"a": {1}}, 1, "holds a set"),
        "nan": (lambda: float("nan"), 1, "not a JSON number"),
        "nul": (lambda: "\0", 1, "U+0000"),
    }

    @worker.handler(kind, concurrency=2, timeout_seconds=1)
    def work(task):
        return cases[task.payload][0]() if task.payload in cases else task.payload

    with serving(worker):
        *bad, good = ended(hr, hr.batches.submit([*cases, "Ü ₹ 😀"], kind=kind))
    release.set()
    for task, (_, attempts, cause) in zip(bad, cases.values(), strict=True):
        assert (task.status, task.attempts) == ("failed", attempts) and cause in task.error
    assert (good.status, good.result, hr.wallets.get().spent) == ("succeeded", "Ü ₹ 😀", 10)


def test_many_of_the_largest_results_at_once(hr, kind, worker):
    largest = "x" * (DOCUMENT_BYTES - 2)

    @worker.handler(kind, concurrency=14)
    async def work(task):
        return largest

    with serving(worker):
        tasks = ended(hr, hr.batches.submit(range(14), kind=kind))
    assert [task.result == largest for task in tasks] == [True] * 14


def test_heartbeats_keep_a_task_while_an_unkept_lease_lapses(hr, kind, deployment):
    worker, release = Worker(lease_seconds=5, **deployment.addresses), threading.Event()
    attempts = []

    @worker.handler(kind, concurrency=1)
    def hold(task):
        attempts.append((task.index, task.attempt))
        release.wait()

    accepted = hr.batches.submit(["kept", "dropped"], kind=kind)
    with serving(worker):
        wait_until(lambda: attempts)
        [first] = hr.tasks.claim(kind, worker_id="stalls", lease_seconds=5)
        [second] = hr.tasks.claim(kind, worker_id="takes over", wait_seconds=60)
        assert (second.payload, second.attempt) == ("dropped", 2)
        assert second.idempotency_key == first.idempotency_key
        for late in (hr.tasks.heartbeat, hr.tasks.complete, hr.tasks.hand_back):
            with pytest.raises(Refused, match="STALE_TOKEN"):
                late(first.token)
        assert hr.tasks.heartbeat(second.token) > second.lease_expires_at
        hr.tasks.fail(second.token, "no", retryable=False)
        release.set()
        assert [task.status for task in ended(hr, accepted)] == ["succeeded", "failed"]
    assert attempts == [(0, 1)]


def test_a_workspace_reaches_only_its_own_tasks(hr, kind):
    other = hr.using(workspace=f"{hr.workspace}-other")
    accepted = hr.batches.submit([1], kind=kind)
    wait_until(hr.tasks.open_count)
    assert other.tasks.claim(kind, worker_id="w") == []
    [task] = other.tasks.claim(kind, worker_id="w", all_workspaces=True)
    with pytest.raises(Refused, match="STALE_TOKEN"):
        other.tasks.complete(task.token)
    with pytest.raises(Refused, match="not a task's token"):
        hr.tasks.complete("nonsense")
    with pytest.raises(Refused, match="FORBIDDEN"):
        hr.tasks.claim(WEBHOOK_TASKS, worker_id="w")
    with pytest.raises(Refused, match="reserved"):
        hr.batches.submit([1], kind=WEBHOOK_TASKS)
    hr.tasks.complete(task.token, {"n": 9007199254740993})
    assert ended(hr, accepted)[0].result == {"n": 9007199254740993}


def test_an_http_endpoint_is_a_handler(hr, kind, worker):
    def answer(posted):
        task = json.loads(posted.body)
        if task["payload"] == "busy":
            return (429, {"Retry-After": 2}, b"") if task["attempt"] == 1 else (200, {}, b"[1]")
        return {"bad": (400, {}, b"no size"), "html": (200, {}, b"<p>")}[task["payload"]]

    with Receiver(answer).listen() as endpoint:
        worker.http_handler(kind, endpoint.url, secret="shared")
        with serving(worker):
            busy, bad, html = ended(hr, hr.batches.submit(["busy", "bad", "html"], kind=kind))
    assert (busy.result, busy.attempts) == ([1], 2)
    assert (bad.error, bad.attempts) == ("the endpoint answered 400 no size", 1)
    assert "not JSON" in html.error
    assert {posted.headers["x-internal-secret"] for posted in endpoint.posted} == {"shared"}


def test_sigterm_finishes_some_tasks_and_hands_back_the_rest(hr, kind, deployment, tmp_path):
    (tmp_path / "app.py").write_text(APP.format(kind=kind))
    role = deployment.start("worker", "app:worker", cwd=tmp_path)
    accepted = hr.batches.submit(["finishes", "hangs"], kind=kind)
    wait_until(lambda: (tmp_path / "finishes").exists() and (tmp_path / "hangs").exists())
    role.process.terminate()
    (tmp_path / "stopping").touch()
    assert role.process.wait(60) == 0
    [task] = hr.tasks.claim(kind, worker_id="next", limit=2)
    assert (task.payload, task.attempt) == ("hangs", 1)
    hr.tasks.complete(task.token)
    assert [task.attempts for task in ended(hr, accepted)] == [1, 1]


def test_a_cap_set_on_the_command_line_holds(hr, kind, deployment):
    done = deployment.cli("kinds", "set", kind, "--max-concurrent", 2, "--json")
    assert json.loads(done.stdout)["max_concurrent"] == 2
    hr.batches.submit(range(5), kind=kind)
    assert len(hr.tasks.claim(kind, worker_id="a", limit=5, wait_seconds=60)) == 2
    assert hr.tasks.claim(kind, worker_id="b") == []
