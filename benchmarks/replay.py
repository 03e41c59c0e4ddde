"""Times a replay, a bare COPY of the same rows, and a processor's restore from the log."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

import httpx
import psycopg

from benchmarks.harness import Bench, resident_mb
from headrace_projections.domains.blocks import PROJECTION
from tests.support.deployment import Deployment
from tests.support.waiting import wait_until


def replay_seconds(deployment: Deployment, events: int, peaks: list[float]) -> float:
    """Seconds for the whole command. Its peak memory goes to `peaks`."""
    deployment.cli("replay", "--discard")
    deployment.administer("CHECKPOINT")
    command, began = [sys.executable, "-m", "headrace", "replay", "--json"], time.monotonic()
    sizes = []
    with subprocess.Popen(command, env=deployment.env, stdout=subprocess.PIPE) as process:
        while process.poll() is None:  # its `ru_maxrss` would start from this process's size
            sizes.append(resident_mb(process.pid))
            time.sleep(0.05)
        seconds, (printed, _) = time.monotonic() - began, process.communicate()
    assert json.loads(printed)["events"] == events
    assert deployment.sql("SELECT count(*) FROM headrace.block_history") == [{"count": events}]
    peaks.append(max(sizes))
    return seconds


def copy_seconds(deployment: Deployment) -> float:
    """Seconds to load the finished rows from a file into tables with the same indexes."""
    seconds, schema = 0.0, deployment.live_schema("blocks")
    with psycopg.connect(deployment.config.database_url, autocommit=True) as connection:
        cursor = connection.cursor()
        for table in PROJECTION.tables:
            source = f"{schema}.{table.name}"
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


def restore_seconds(bench: Bench, deployment: Deployment, versions: list[int]) -> float:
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
            last = hr.blocks.update(f"b{len(versions) - 1}", lambda data: data)
        assert last.version == versions[-1]
        assert processor.stop() == 0
        shutil.rmtree(disk)
        return seconds

    work = f"A processor restores {len(versions):,} blocks with {sum(versions):,} versions"
    return bench.compare(work, "s", {"Headrace": restore}, warm=False)["Headrace"]
