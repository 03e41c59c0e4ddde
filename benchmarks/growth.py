"""What a long history and large documents do to the write rate, and what an idle stack uses."""

import random
import statistics
import time
from itertools import count as counter

from benchmarks.harness import Bench, cpu_seconds
from benchmarks.writes import Writes


def run(bench: Bench) -> None:
    with bench.deployment() as deployment, deployment.client(timeout_seconds=120) as hr:
        _many_versions(bench, Writes(deployment, hr))
        _large_documents(bench, Writes(deployment, hr.using(workspace="large")))
        deployment.start("worker"), deployment.start("gateway", "--port", "0")
        time.sleep(20)  # for vacuum, compaction and start-up to end
        before, began = cpu_seconds(), time.monotonic()
        time.sleep(20)
        used = sum(cpu_seconds().values()) - sum(before.values())
        bench.figure("idle stack, % of a core", 100 * used / (time.monotonic() - began), at_most=5)


def _many_versions(bench: Bench, writes: Writes) -> None:
    step, early, late = bench.size(1000), [], []
    for block in range(max(bench.runs, 5)):
        writes.grow_to(block + 1)
        rates = [writes.pipelined(step, lambda _, block=block: block) for _ in range(11)]
        early.append(rates[1])
        late.append(rates[10])
    print("\nVersions of one block")
    bench.figure(f"writes/s after {step:,} versions", statistics.median(early))
    kept = statistics.median(late) / statistics.median(early)
    bench.figure("rate kept at ten times the versions", kept, at_least=0.8)


def _large_documents(bench: Bench, writes: Writes) -> None:
    chance = random.Random(1)
    words = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(2000)]
    text, count = " ".join(chance.choices(words, k=2_000_000)), bench.size(1000)
    starts = counter(step=100_003)

    def large(number: int) -> object:
        start = next(starts) % (len(text) - 100_000)
        return {"revision": number, "content": text[start : start + 100_000]}

    writes.grow_to(100)
    size = "SELECT pg_database_size(current_database()) AS bytes"
    before = writes.deployment.sql(size)[0]["bytes"], _kafka_bytes(bench, writes)
    contender = {"Headrace": lambda: writes.pipelined(count, make=large)}
    bench.compare("Compare-and-swap of 100 KB documents", "writes/s", contender, warm=False)
    after = writes.deployment.sql(size)[0]["bytes"], _kafka_bytes(bench, writes)
    for place, old, new in zip(("PostgreSQL", "the events topic"), before, after, strict=True):
        if new:
            bench.figure(f"KB for each write in {place}", (new - old) / count / bench.runs / 1000)


def _kafka_bytes(bench: Bench, writes: Writes) -> int:
    """0 where the broker is not ours."""
    broker = getattr(bench.servers, "broker", None)
    logs = broker.home.glob(f"data/{writes.deployment.name}.events-*/*.log") if broker else ()
    return sum(log.stat().st_size for log in logs)
