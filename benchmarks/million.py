"""One log at 100,000 blocks and at a million: writes, memory, replay and a processor's restore."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.harness import Bench, cpu_seconds, resident_mb
from benchmarks.replay import copy_seconds, replay_seconds, restore_seconds
from benchmarks.writes import Writes
from tests.support.deployment import Deployment, Role


def run(bench: Bench) -> None:
    few, sizes, peaks = max(bench.size(100_000), 100), [], []
    with bench.deployment(start=False) as deployment, deployment.client(timeout_seconds=240) as hr:
        writes = Writes(deployment, hr)
        for blocks in (few, 10 * few):
            with _serving(deployment) as processor:
                writes.grow_to(blocks)
                rate = _write_rate(bench, writes)
                bench.figure("processor, MB", resident_mb(processor.process.pid), at_most=500)
            replayed = _replay_rate(bench, deployment, sum(writes.versions), peaks)
            sizes.append((rate, replayed, restore_seconds(bench, deployment, writes.versions)))
    rate, replayed, restored = (large / small for small, large in zip(*sizes, strict=True))
    print("\nAt ten times the blocks")
    bench.figure("write rate kept", rate, at_least=0.8)
    bench.figure("a replay's time for ten times the events", 10 / replayed, at_most=12)
    bench.figure("a replay's peak memory, MB", max(peaks), at_most=500)
    bench.figure("a restore's time", restored, at_most=12)
    _long_history(bench, few // 5)


def _long_history(bench: Bench, blocks: int) -> None:
    with bench.deployment(start=False) as deployment, deployment.client(timeout_seconds=240) as hr:
        writes = Writes(deployment, hr)
        with _serving(deployment):
            writes.grow_to(blocks)
        short = restore_seconds(bench, deployment, writes.versions)
        with _serving(deployment):
            writes.pipelined(9 * blocks)
        long = restore_seconds(bench, deployment, writes.versions)
    bench.figure("a restore's time for ten times the history", long / short, at_most=2)


@contextmanager
def _serving(deployment: Deployment) -> Iterator[Role]:
    """Gives the processor."""
    roles = deployment.start_all()
    yield roles[0]
    assert [role.stop() for role in roles] == [0, 0]


def _write_rate(bench: Bench, writes: Writes) -> float:
    count, before = bench.size(20_000), cpu_seconds()
    work = f"Compare-and-swap among {len(writes.versions):,} blocks"
    ours = {"Headrace": partial(writes.pipelined, count)}
    rate = bench.compare(work, "writes/s", ours, warm=False)["Headrace"]  # growing warmed it
    for name, seconds in cpu_seconds().items():
        each = (seconds - before[name]) / (count * bench.runs)
        bench.figure(f"CPU for each write, {name}, µs", 1e6 * each)
    return rate


def _replay_rate(bench: Bench, deployment: Deployment, events: int, peaks: list[float]) -> float:
    contenders = {
        "Headrace": lambda: events / replay_seconds(deployment, events, peaks),
        "COPY of the same rows": lambda: events / copy_seconds(deployment),
    }
    work = f"Replay of {events:,} events"
    ours, copy = bench.compare(work, "events/s", contenders, warm=False).values()
    bench.figure("share of COPY", ours / copy, at_least=0.5)
    return ours
