"""Measures how long writes stop when a processor goes, and restarts every role under load."""

import time
from statistics import median

from tests.chaos.cluster import ROLES
from tests.chaos.nemesis import stopped


def roll(run):
    """Every call made meanwhile must succeed at its first attempt."""
    began, incidents = time.monotonic(), run.history.incidents
    for node in (node for node in run.cluster.nodes if node.kind in ROLES):
        if node.kind == "gateway":
            run.balancer.serving.remove(node.name)
        with stopped(incidents, [node]):
            run.say(f"restart {node.name}")
        run.await_recovery()
        if node.kind == "gateway":
            run.balancer.serving.add(node.name)
    return began, time.monotonic()


def measure(run, times):
    began, ended = roll(run)
    pauses = {"kill -9": [], "clean stop": [], "start": []}
    for turn in range(2 * times):
        node = run.cluster.of("processor")[turn // 2 % 2]
        name, end = ("kill -9", node.kill) if turn % 2 else ("clean stop", node.stop)
        pauses[name].append(run.pause_during(end))
        pauses["start"].append(run.pause_during(lambda n=node: (n.start(), run.await_recovery())))
        run.say(f"{name} of {node.name}: writes stopped for {pauses[name][-1]:.2f} s")
    calls = [call for call in run.history.calls if call.end > began and call.start < ended]
    failed = [call for call in calls if call.outcome in ("unavailable", "unknown")]
    run.history.incidents += [f"failed in the rolling restart: {call}" for call in failed]
    run.say(f"a rolling restart of every role failed {len(failed)} of {len(calls):,} calls")
    for name, seconds in pauses.items():
        figures = f"median {median(seconds):.2f} s, longest {max(seconds):.2f} s"
        run.say(f"writes stopped at a processor's {name}: {figures} of {len(seconds)}")
