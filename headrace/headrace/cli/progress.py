"""Progress bars for long jobs, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import MofNCompleteColumn, Progress, TaskID

from headrace.cli.common import errors
from headrace_projections.filling import Report


@contextmanager
def progress() -> Iterator[Report]:
    """One bar for each stage that the job reports."""
    bars = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=errors)
    stages: dict[str, TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            bars.start()
            stages[stage] = bars.add_task(stage, total=total)
        bars.update(stages[stage], completed=done, total=total)

    try:
        yield report
    finally:
        if stages:
            bars.stop()
