import math
from types import SimpleNamespace

import pytest

from headrace import Code, Refused, Unavailable
from headrace_client import waiting


@pytest.fixture
def wait(monkeypatch):
    """Waits on a clock that only pauses move, for a thing that ends at `ends_at`."""
    pauses = []
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=lambda: sum(pauses)))

    def run(ends_at, timeout_seconds):
        def look():
            yield from ()
            return {"seen_at": sum(pauses)} if sum(pauses) >= ends_at else "it runs"

        steps = waiting.until_ended(look, timeout_seconds, 0.5, {"id": "x"})
        try:
            while True:
                pauses.append(next(steps).seconds)
        except StopIteration as end:
            return end.value

    return run


@pytest.mark.parametrize(("ends_at", "late"), [(0, 0), (0.1, 0.01), (4, 0.2), (100, 0.5)])
def test_the_end_is_seen_soon_after_it_comes(wait, ends_at, late):
    assert ends_at <= wait(ends_at, 200)["seen_at"] <= ends_at + late


def test_a_timeout_says_how_the_thing_stands(wait):
    with pytest.raises(Unavailable, match="after 2 s, it runs") as caught:
        wait(2.01, 2)
    assert (caught.value.code, caught.value.details) == (Code.WAIT_TIMED_OUT, {"id": "x"})


@pytest.mark.parametrize("timeout_seconds", [-1, math.nan, "1", None])
def test_a_timeout_that_is_no_length_of_time_is_refused(wait, timeout_seconds):
    with pytest.raises(Refused, match="timeout_seconds"):
        wait(0, timeout_seconds)
