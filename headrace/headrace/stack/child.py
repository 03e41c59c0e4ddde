"""A background process with a log file, which any later process can find and stop."""

import contextlib
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from headrace.stack import files
from headrace_schemas.errors import Code, Unavailable

LOG_BYTES = 10 * 1024 * 1024
POLL_SECONDS = 0.05


class Child:
    """The process `name` of a directory: `run/NAME.json` records it, `logs/NAME.log` is its log."""

    stop_signal = signal.SIGTERM
    ready_line = ""  # what the program logs once it serves

    def __init__(self, directory: Path, name: str) -> None:
        self.directory = directory.absolute()
        self.name = name
        self.log = self.directory / "logs" / f"{name}.log"
        self.record = self.directory / "run" / f"{name}.json"
        self._popen: subprocess.Popen[bytes] | None = None
        self._known: psutil.Process | None = None
        self._log_start = self.log.stat().st_size if self.log.is_file() else 0

    @property
    def pid(self) -> int | None:
        """The process's id, or None when it is not running."""
        process = self._process()
        return process.pid if process else None

    @property
    def exit_code(self) -> int | None:
        """How the process that this object spawned last has ended, if it has."""
        return self._popen.poll() if self._popen else None

    def spawn(self, command: Sequence[str | Path], **options: Any) -> None:
        """Start the command in a session of its own, out of reach of the terminal's signals."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        self.remember(self._popen.pid)

    def run(self, command: Sequence[str | Path], *, timeout: float = 120, **options: Any) -> None:
        """Run the command to its end, and raise `Unavailable` if it fails."""
        self.spawn(command, **options)
        assert self._popen
        try:
            code = self._popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not finish in {timeout:g} s") from None
        finally:
            self.kill()
        if code:
            raise self.failure("failed")

    def remember(self, pid: int) -> None:
        self._known = psutil.Process(pid)
        folder = self.directory.stat().st_ino
        files.write(self.record, {"pid": pid, "started": _started(self._known), "folder": folder})

    def wait_ready(self, timeout: float = 120) -> None:
        """Wait for the ready line, and raise `Unavailable` if the process ends or time is up."""
        deadline = time.monotonic() + timeout
        while self.ready_line not in self.output():
            if self.pid is None:
                raise self.failure("stopped while starting")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {timeout:g} s")
            time.sleep(POLL_SECONDS)

    def stop(self, timeout: float = 30) -> None:
        """Ask the process to end and wait for it. After `timeout` seconds, kill it."""
        if process := self._process():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(self.stop_signal)
                process.resume()  # a paused process would not see the signal
            _wait_gone([process], timeout)
        self.kill()

    def kill(self) -> None:
        """End the process and its descendants as a crash would, and wait until they are gone."""
        if process := self._process():
            family = [process]
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()  # so that it starts no more children
                family += process.children(recursive=True)
            for member in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            _wait_gone(family, 30)
        if self._popen:
            self._popen.wait(30)

    def output(self) -> str:
        """What the process has logged since this object was made, or last spawned it."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read(LOG_BYTES).decode(errors="replace")

    def failure(self, what: str) -> Unavailable:
        lines = [line for line in self.output().splitlines() if line[:1].strip()]
        causes = [line for line in lines if re.search(r"FATAL|Caused by|error:|Exception:", line)]
        cause = (causes or lines or ["it logged nothing"])[-1]
        return Unavailable(
            Code.SERVICE_UNAVAILABLE, f"{self.name} {what}: {cause[:400]}\nSee {self.log}"
        )

    def trim_log(self) -> None:
        """Move a full log to `NAME.log.1`. By copying, since the process keeps the file open."""
        with contextlib.suppress(FileNotFoundError):
            if self.log.stat().st_size > LOG_BYTES:
                shutil.copyfile(self.log, f"{self.log}.1")
                self.log.write_bytes(b"")
                self._log_start = 0

    def _process(self) -> psutil.Process | None:
        if self._popen:
            self._popen.poll()  # reaps it
        if self._known and _alive(self._known):
            return self._known  # even if its directory has been deleted since
        record = files.read(self.record)
        # The records in a copy of a directory name the original's processes.
        if record and record.get("folder") == self.directory.stat().st_ino:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(record["pid"])
                # After a crash or a reboot, the id may belong to a stranger.
                if _started(process) == record["started"] and _alive(process):
                    self._known = process
                    return process
        return None


def _started(process: psutil.Process) -> str:
    if not psutil.LINUX:
        return str(process.create_time())
    # psutil's time of creation moves when the clock is set; ticks since this boot do not.
    try:
        ticks = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
    except OSError:
        raise psutil.NoSuchProcess(process.pid) from None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}+{int(ticks)}"


def _alive(process: psutil.Process) -> bool:
    try:
        # A dying process shows as a zombie while its other threads still hold ports and locks.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or (psutil.LINUX and process.num_threads() > 1)
        )
    except psutil.NoSuchProcess:
        return False


def _wait_gone(processes: list[psutil.Process], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while any(map(_alive, processes)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
