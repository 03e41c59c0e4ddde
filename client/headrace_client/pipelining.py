"""Runs many operations at once, with no thread or task for each."""

import threading
from concurrent.futures import Future
from functools import partial
from typing import Any

from headrace_client.steps import Send, Step, Steps, refuse_in_callback, run
from headrace_schemas.errors import invalid


class _Outcome(Future[Any]):
    """Remembers whether anybody looked at it."""

    seen = False

    def result(self, timeout: float | None = None) -> Any:
        self.seen = True
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self.seen = True
        return super().exception(timeout)

    def cancel(self) -> bool:
        return False  # a command cannot be called back


class Window:
    """Lets a bounded number of operations be in flight.

    One that only sends commands ends on the sender's thread. Any other, such as a read or an
    `update`, runs to its end on the caller's thread before its future is returned.
    """

    _KEPT_FAILURES = 1000

    def __init__(self, size: int) -> None:
        if not isinstance(size, int) or size < 1:
            raise invalid(f"max_in_flight must be a whole number above 0, not {size!r}")
        self._size, self._flying = size, 0
        self._changed = threading.Condition(threading.Lock())
        self._failures: list[_Outcome] = []

    def drive(self, steps: Steps[Any]) -> Future[Any]:
        refuse_in_callback()
        outcome = _Outcome()
        with self._changed:
            while self._flying >= self._size:
                self._changed.wait()  # every command in flight has a timeout
            self._flying += 1
        try:
            step = next(steps)
            if isinstance(step, Send) and not step.command.READ_ONLY:
                step.start(partial(self._resume, steps, outcome), linger=True)
            else:
                self._end(outcome, run(steps, step))
        except StopIteration as end:
            self._end(outcome, end.value)
        except BaseException as error:
            self._end(outcome, error)
            if not isinstance(error, Exception):
                raise
        return outcome

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._flying)

    def raise_unseen(self) -> None:
        for outcome in self._failures:
            if not outcome.seen:
                outcome.result()

    def _resume(self, steps: Steps[Any], outcome: _Outcome, reply: Any) -> None:
        try:
            step = steps.throw(reply) if isinstance(reply, Exception) else steps.send(reply)
            if isinstance(step, Send):
                step.start(partial(self._resume, steps, outcome), linger=True)
            else:  # it would block the sender's thread
                threading.Thread(target=self._finish, args=(steps, step, outcome)).start()
        except StopIteration as end:
            self._end(outcome, end.value)
        except Exception as error:
            self._end(outcome, error)

    def _finish(self, steps: Steps[Any], step: Step, outcome: _Outcome) -> None:
        try:
            self._end(outcome, run(steps, step))
        except Exception as error:
            self._end(outcome, error)

    def _end(self, outcome: _Outcome, result: Any) -> None:
        failed = isinstance(result, BaseException)
        (outcome.set_exception if failed else outcome.set_result)(result)
        with self._changed:
            if failed:
                if len(self._failures) >= self._KEPT_FAILURES:
                    self._failures = [kept for kept in self._failures if not kept.seen]
                if len(self._failures) < self._KEPT_FAILURES:
                    self._failures.append(outcome)
            self._flying -= 1
            self._changed.notify_all()
