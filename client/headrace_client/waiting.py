"""Waits for a batch or a process to end."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from headrace_client.steps import Pause, Steps
from headrace_schemas.errors import Code, Unavailable, invalid

R = TypeVar("R")

_SHORTEST_PAUSE_SECONDS = 0.01


def until_ended(
    look: Callable[[], Steps[R | str]],
    timeout_seconds: float,
    longest_pause_seconds: float,
    details: dict[str, Any],
) -> Steps[R]:
    """Repeats `look`, which gives the ended thing or else says how it stands."""
    if not isinstance(timeout_seconds, int | float) or not timeout_seconds >= 0:
        raise invalid(f"timeout_seconds must be 0 or more, not {timeout_seconds!r}")
    began = time.monotonic()
    while isinstance(seen := (yield from look()), str):
        waited = time.monotonic() - began
        if waited >= timeout_seconds:
            raise Unavailable(Code.WAIT_TIMED_OUT, f"after {timeout_seconds:g} s, {seen}", details)
        # The end is seen at most a twentieth of the wait late, and a long wait adds little load.
        pause = max(waited / 20, _SHORTEST_PAUSE_SECONDS)
        yield Pause(min(pause, longest_pause_seconds, timeout_seconds - waited))
    return seen
