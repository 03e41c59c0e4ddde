import asyncio
import json
import os
import time
from uuid import UUID

import pytest

from headrace import Code, Refused, Unavailable
from headrace_client.ids.supply import generators_of
from headrace_producers.ids.asking import Clock

T = 10**12


def test_an_identifier_is_traced_to_the_process_that_was_granted_it(hr, deployment):
    orders = hr.ids.sequence("shop", "order")
    assert [orders.next(), *orders.take(2), orders.next_id().value] == [T, T + 1, T + 2, T + 3]
    assert hr.ids.sequence("shop", "order").next() == T + 4
    assert hr.ids.sequence("shop", "order", datacenter=7).next() == 8 * T
    hr.ids.sequence("shop", "it's 100%").next()
    assert [grant.biz_tag for grant in hr.ids.trace(T + 3)] == ["it's 100%", "order"]
    (grant,) = hr.ids.trace(str(T + 3), biz_tag="order")
    (worker,) = hr.ids.trace(hr.ids.sequence("shop", "order", algorithm="snowflake").next())
    assert grant.holder == worker.holder
    assert grant.holder.endswith(f":{os.getpid()}")
    assert (grant.first_id, grant.last_id) == (T, T + 9_999)
    assert (worker.worker, "held") in [(w.worker, w.status) for w in hr.ids.workers().items]
    query = "SELECT first_id FROM headrace.id_ranges WHERE workspace = %s ORDER BY 1"
    assert [row["first_id"] for row in deployment.sql(query, hr.workspace)] == [T, T, 8 * T]
    with pytest.raises(Refused, match="NOT_FOUND"):
        hr.using(workspace="another").ids.trace(8 * T)
    page = hr.ids.sequences(limit=2)
    (last,) = hr.ids.sequences(cursor=page.next_cursor).items
    assert (last.biz_tag, last.datacenter, last.next_id) == ("order", 7, 8 * T + 10_000)


def test_a_sequence_moved_to_its_end_is_exhausted_or_falls_back(hr):
    orders = hr.ids.sequence("shop", "order")
    orders.next()
    assert orders.advance(2 * T - 2).used > 0.99
    assert [orders.next(), orders.next()] == [2 * T - 2, 2 * T - 1]
    with pytest.raises(Refused, match="SEGMENT_EXHAUSTED"):
        orders.next_id()
    assert hr.ids.generate("shop", "order", fallback=True).algorithm == "snowflake"


def test_the_clock_steps_back(deployment, caplog):
    now = [time.time_ns()]
    with deployment.client() as hr:
        generators_of(hr._context.session, Clock(wall_ns=lambda: now[0]))
        flakes = hr.ids.sequence("shop", "order", algorithm="snowflake")
        values, start = flakes.take(2000), now[0]
        now[0] = start - 500 * 10**6
        values += flakes.take(2000)
        now[0] = start - 60 * 10**9
        with pytest.raises(Unavailable, match="CLOCK_BACKWARD"):
            flakes.next()
        assert flakes.next_id().value.version == 7
        now[0] = start
        values += [flakes.next() for _ in range(2000)]
    assert values == sorted(set(values))
    assert "logical clock" in caplog.text


def test_waiting_for_the_clock_leaves_the_event_loop_free(deployment):
    now = [time.time_ns()]

    async def main():
        async with deployment.async_client() as hr:
            generators_of(hr._context.session, Clock(wall_ns=lambda: now[0]))
            flakes = hr.ids.sequence("shop", "order", algorithm="snowflake")
            before = await flakes.next()
            now[0] -= 3 * 10**6
            waiting = asyncio.create_task(flakes.next())
            await asyncio.sleep(0)
            assert not waiting.done()
            now[0] += 3 * 10**6  # only this loop can bring the clock back
            assert await waiting > before

    asyncio.run(main())


def test_many_coroutines_generate_at_once(hr, deployment):
    async def main():
        async with deployment.async_client(workspace=hr.workspace) as client:
            calls = [client.ids.generate("g", "t", count=n) for n in [1, 100_000, 7] * 4]
            uuids = await client.ids.generate("g", "t", count=2000, algorithm="uuid_v4")
            return await asyncio.gather(*calls), uuids

    made, uuids = asyncio.run(main())
    assert len({text for batch in made for text in batch.ids}) == 4 * 100_008
    assert [UUID(text).version for text in set(uuids.ids)] == [4] * 2000


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda ids: ids.sequence("a/b", "t"), "the group may not hold '/'"),
        (lambda ids: ids.sequence("g", ""), "the biz_tag may not be ''"),
        (lambda ids: ids.sequence("g", "t", datacenter=8), "from 0 to 7, not 8"),
        (lambda ids: ids.sequence("g", "t", datacenter=True), "from 0 to 7, not True"),
        (lambda ids: ids.sequence("g", "t", algorithm="ulid"), "one of segment, .*'ulid'"),
        (lambda ids: ids.sequence("g", "t", algorithm="uuid_v7").next(), "call next_id"),
        (lambda ids: ids.sequence("g", "t").take(0), "from 1 to 10,000,000, not 0"),
        (lambda ids: ids.sequence("g", "t").take(1.5), "whole number"),
        (lambda ids: ids.sequence("g", "t").advance(5), "outside this data centre's range"),
        (lambda ids: ids.sequence("g", "t").advance(2**70), "."),
        (lambda ids: ids.generate("g", "t", count=100_001), "from 1 to 100,000"),
        (lambda ids: ids.trace(T, group="a\0"), "the group may not hold"),
    ],
)
def test_bad_input_is_refused_with_its_cause(hr, call, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        call(hr.ids)
    assert refusal.value.code is Code.INVALID_REQUEST


def test_the_command_line_issues_decodes_and_traces(hr, deployment):
    where, east = ("-w", hr.workspace), {"HEADRACE_DATACENTER": "2"}
    issue = ("ids", "next", "shop", "order", "--algorithm", "snowflake", "--json")
    (value,) = json.loads(deployment.cli(*issue, *where, env=east).stdout)["ids"]
    parts = json.loads(deployment.cli("ids", "decode", value, "--json").stdout)
    assert (parts["id"], parts["datacenter"]) == (value, 2)
    assert "released" in deployment.cli("ids", "trace", value, *where).stdout
