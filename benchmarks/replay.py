"""Replay beside a bare COPY of the same rows, and a processor's restore from the log."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

import httpx
import psycopg

from benchmarks.harness import Bench
from benchmarks.writes import Writes
from headrace_projections.domains.blocks import PROJECTION
from tests.support.deployment import Deployment
from tests.support.waiting import wait_until


def run(bench: Bench) -> None:
    few = max(bench.size(100_000), 100)
    many = 10 * few
    with bench.deployment(start=False) as deployment:
        with deployment.client(timeout_seconds=240) as hr:
            writes, peaks = Writes(deployment, hr), []
            _serving(deployment, lambda: writes.grow_to(few))
            small = bench.compare(
                f"Replay of {few:,} events",
                "s",
                {"Headrace": lambda: _replay(deployment, few, peaks)},
                warm=False,
            )
            short = _restores(bench, deployment, f"{few:,} blocks of 1 version", few)

            _serving(deployment, lambda: writes.pipelined(many - few))
        rates = bench.compare(
            f"Replay of {many:,} events",
            "events/s",
            {
                "Headrace": lambda: many / _replay(deployment, many, peaks),
                "COPY of the same rows": lambda: many / _copy(deployment),
            },
            warm=False,
        )
        ours = rates["Headrace"]
        bench.figure("share of COPY", ours / rates["COPY of the same rows"], at_least=0.5)
        bench.figure("peak memory, MB", max(peaks), at_most=500)
        bench.figure(
            "times as long for 10 times the events", many / ours / small["Headrace"], at_most=12
        )
        long = _restores(bench, deployment, f"{few:,} blocks of 10 versions", few)

    with bench.deployment(start=False) as deployment:
        with deployment.client(timeout_seconds=240) as hr:
            _serving(deployment, lambda: Writes(deployment, hr).grow_to(many))
        wide = _restores(bench, deployment, f"{many:,} blocks of 1 version", many)
    bench.figure("times as long for 10 times the blocks", wide / short, at_most=12)
    bench.figure("times as long for 10 times the history", long / short, at_most=2)


def _serving(deployment: Deployment, work: Callable[[], object]) -> None:
    roles = deployment.start_all()
    work()
    assert [role.stop() for role in roles] == [0, 0]


def _replay(deployment: Deployment, events: int, peaks: list[float]) -> float:
    """Seconds for the whole command. Its peak memory goes to `peaks`."""
    deployment.cli("replay", "--discard")
    deployment.administer("CHECKPOINT")
    command, began = [sys.executable, "-m", "headrace", "replay", "--json"], time.monotonic()
    with subprocess.Popen(command, env=deployment.env, stdout=subprocess.PIPE) as process:
        *_, usage = os.wait4(process.pid, 0)
        seconds, (printed, _) = time.monotonic() - began, process.communicate()
    assert json.loads(printed)["events"] == events
    assert deployment.sql("SELECT count(*) FROM headrace.block_history") == [{"count": events}]
    peaks.append(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
    return seconds


def _copy(deployment: Deployment) -> float:
    """Seconds to load the finished rows from a file into tables with the same indexes."""
    [live] = deployment.sql(
        "SELECT id FROM headrace_control.generations WHERE projection = 'blocks' AND state = 'live'"
    )
    seconds = 0.0
    with psycopg.connect(deployment.config.database_url, autocommit=True) as connection:
        cursor = connection.cursor()
        for table in PROJECTION.tables:
            source = f"headrace_g{live['id']}.{table.name}"
            with TemporaryFile(dir=deployment.directory) as file:
                with cursor.copy(f"COPY {source} TO STDOUT") as copy:
                    file.writelines(copy)
                written = cursor.rowcount
                cursor.execute(f"CREATE TABLE bare (LIKE {source} INCLUDING ALL); CHECKPOINT")
                began = time.monotonic()
                file.seek(0)
                with cursor.copy("COPY bare FROM STDIN") as copy:
                    while chunk := file.read(2**20):
                        copy.write(chunk)
                seconds += time.monotonic() - began
                assert cursor.rowcount == written > 0
                cursor.execute("DROP TABLE bare")
    return seconds


def _restores(bench: Bench, deployment: Deployment, what: str, blocks: int) -> float:
    def restore() -> float:
        """Seconds from the start of a processor with an empty disk until it is ready."""
        disk = Path(mkdtemp(dir=deployment.directory))
        began = time.monotonic()
        processor = deployment.start("processor", env={"HEADRACE_STATE_DIR": str(disk)})
        ready = f"{processor.monitor}/readyz"
        with httpx.Client(trust_env=False, timeout=60) as http:
            wait_until(lambda: http.get(ready).is_success, seconds=3600)
        seconds = time.monotonic() - began
        with deployment.client() as hr:  # an update reads from the processor
            assert hr.blocks.update(f"b{blocks - 1}", lambda data: data).version
        assert processor.stop() == 0
        shutil.rmtree(disk)
        return seconds

    work = f"A processor restores {what}"
    return bench.compare(work, "s", {"Headrace": restore}, warm=False)["Headrace"]
