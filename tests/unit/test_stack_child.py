import shutil
import sys

import pytest

from headrace.stack import child as child_module
from headrace.stack import files
from headrace.stack.child import Child
from headrace.stack.supervisor import Keeper
from headrace_schemas.errors import Unavailable


class Script(Child):
    ready_line = "serving"

    def start(self, code=""):
        serve = "print('serving'); import signal; signal.pause()"
        self.spawn([sys.executable, "-S", "-u", "-c", f"{code}\n{serve}"])
        self.wait_ready()


@pytest.fixture
def script(tmp_path):
    script = Script(tmp_path / "stack", "script")
    yield script
    script.kill()


def test_a_later_process_finds_and_stops_a_child(script):
    script.start()
    later = Child(script.directory, "script")
    assert later.pid == script.pid is not None
    later.stop()
    assert script.pid is None


def test_a_reused_pid_is_left_alone(script):
    script.start()
    files.write(script.record, files.read(script.record) | {"started": "before the reboot"})
    later = Child(script.directory, "script")
    assert later.pid is None
    later.stop()
    assert script.pid is not None


def test_a_copied_directory_does_not_own_the_originals_processes(script, tmp_path):
    script.start()
    Child(shutil.copytree(script.directory, tmp_path / "copy"), "script").stop()
    assert script.pid is not None


def test_a_child_that_ignores_the_signal_is_killed(script):
    script.start("import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)")
    script.stop(timeout=0.1)
    assert script.exit_code == -9


def test_a_failed_start_names_its_cause_and_ignores_an_earlier_ready_line(script):
    script.start()
    script.stop()
    with pytest.raises(Unavailable) as raised:
        script.start("print('FATAL: no space left'); print('shutting down'); raise SystemExit(1)")
    assert raised.value.message.splitlines() == [
        "script stopped while starting: FATAL: no space left",
        f"See {script.log}",
    ]


def test_a_full_log_is_moved_aside(script, monkeypatch):
    script.start("print('x' * 100)")
    script.stop()
    monkeypatch.setattr(child_module, "LOG_BYTES", 50)
    script.trim_log()
    assert script.log.read_text() == ""
    assert "serving" in script.log.with_suffix(".log.1").read_text()


class Crasher:
    name, log, pid, exit_code, starts = "crasher", "crasher.log", None, 1, 0

    def start(self, wait):
        self.starts += 1


def test_restarts_slow_down_while_a_child_keeps_dying_and_recover_after_a_healthy_run():
    crasher = Crasher()
    keeper = Keeper(crasher)
    times = []
    for now in range(110):
        keeper.check(now)
        times += [now] * (crasher.starts - len(times))
    assert times == [0, 2, 4, 7, 12, 21, 38, 69, 100]
    keeper.check(500)
    assert crasher.starts == len(times) + 1
