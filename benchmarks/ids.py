"""Identifiers from memory, against a PostgreSQL sequence."""

import statistics
import time
import tracemalloc
from array import array
from functools import partial
from itertools import count, pairwise

import psycopg

from benchmarks.harness import Bench
from headrace import Client

BULK = 10_000
SNOWFLAKE_LIMIT = 1_024_000

_tags = (f"t{number}" for number in count())


def run(bench: Bench) -> None:
    with (
        bench.deployment() as deployment,
        deployment.client() as hr,
        psycopg.connect(deployment.config.database_url, autocommit=True) as database,
    ):
        database.execute("CREATE SEQUENCE peer")
        _single(bench, hr, database.cursor())
        _bulk(bench, hr, database.cursor())
        _switches(bench, hr)
        _waste(bench, hr)
        _memory(bench, hr)


def _sequence(hr: Client, **options):
    """A fresh one that has its first grant."""
    sequence = hr.ids.sequence("bench", next(_tags), **options)
    sequence.next()
    return sequence


def _rate(call, calls: int) -> float:
    began = time.perf_counter()
    values = [call() for _ in range(calls)]
    seconds = time.perf_counter() - began
    assert all(earlier < later for earlier, later in pairwise(values))
    return calls / seconds


def _bulk_rate(take, calls: int) -> float:
    began, last = time.perf_counter(), 0
    for _ in range(calls):
        values = take(BULK)
        assert len(values) == BULK and values[0] > last
        last = values[-1]
    return calls * BULK / (time.perf_counter() - began)


def _single(bench: Bench, hr: Client, cursor: psycopg.Cursor) -> None:
    def nextval() -> int:
        return cursor.execute("SELECT nextval('peer')", prepare=True).fetchone()[0]

    def snowflakes() -> float:
        return _rate(_sequence(hr, algorithm="snowflake").next, bench.size(2_000_000))

    contenders = {
        "Headrace": lambda: _rate(_sequence(hr).next, bench.size(10_000_000)),
        "Headrace, Snowflake": snowflakes,
        "PostgreSQL nextval": lambda: _rate(nextval, bench.size(20_000)),
    }
    rates = bench.compare("One identifier a call", "a second", contenders)
    bench.figure("next(), a second", rates["Headrace"], at_least=3e6)
    bench.figure(
        "next() over nextval", rates["Headrace"] / rates["PostgreSQL nextval"], at_least=100
    )
    bench.figure(
        "Snowflake next(), a second", rates["Headrace, Snowflake"], at_least=SNOWFLAKE_LIMIT / 2
    )


def _bulk(bench: Bench, hr: Client, cursor: psycopg.Cursor) -> None:
    def nextvals(size: int) -> list[int]:
        query = "SELECT array_agg(nextval('peer')) FROM generate_series(1, %s)"
        return cursor.execute(query, (size,), prepare=True, binary=True).fetchone()[0]

    def snowflakes() -> float:
        return _bulk_rate(_sequence(hr, algorithm="snowflake").take, bench.size(300))

    contenders = {
        "Headrace": lambda: _bulk_rate(_sequence(hr).take, bench.size(10_000)),
        "Headrace, Snowflake": snowflakes,
        "PostgreSQL nextval": partial(_bulk_rate, nextvals, bench.size(200)),
    }
    rates = bench.compare(f"{BULK:,} identifiers a call", "a second", contenders)
    bench.figure("take(n), a second", rates["Headrace"], at_least=20e6)
    bench.figure(
        "Snowflake take(n), a second", rates["Headrace, Snowflake"], at_least=SNOWFLAKE_LIMIT / 2
    )


def _switches(bench: Bench, hr: Client) -> None:
    """From a sequence's first range on, so that the early, short ranges count."""
    call, clock, times = _sequence(hr).next, time.perf_counter_ns, array("q")
    for _ in range(bench.size(3_000_000)):
        began = clock()
        call()
        times.append(clock() - began)
    tail = statistics.quantiles(times, n=1000)[-1] / 1e6
    bench.figure("next(), 99.9th percentile, ms", tail, at_most=1)
    bench.figure("next(), calls over 1 ms", sum(spent > 1e6 for spent in times))
    bench.figure("next(), slowest, ms", max(times) / 1e6)


def _waste(bench: Bench, hr: Client) -> None:
    """What a process would leave unused if it ended after 20 s at 100,000 a second."""
    orders, rounds, began = hr.ids.sequence("steady", "orders"), bench.size(2000), time.monotonic()
    first = orders.next()
    for turn in range(rounds):
        orders.take(1000)
        time.sleep(max(began + turn / 100 - time.monotonic(), 0))
    (usage,) = [row for row in hr.ids.sequences(limit=1000).items if row.group == "steady"]
    unused = 1 - (1 + 1000 * rounds) / (usage.next_id - first)
    bench.figure("granted and not issued, %", 100 * unused, at_most=5)


def _memory(bench: Bench, hr: Client) -> None:
    """A hundred sequences each hold a first range, which costs more than one large range."""
    tracemalloc.start()
    for tag in range(101):
        hr.ids.sequence("buffered", str(tag)).next()
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    rows = [row for row in hr.ids.sequences(limit=1000).items if row.group == "buffered"]
    buffered = sum(row.next_id - 10**12 - 1 for row in rows)
    bench.figure("identifiers buffered", buffered, at_least=1_000_000)
    bench.figure("memory that holds them, MB", size / 1e6, at_most=20)
