"""What every role does around its work: logs, and a clean stop on SIGTERM."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Running:
    """The role returns soon after `stop` is set, and puts its own check in `ready`."""

    stop: threading.Event = field(default_factory=threading.Event)
    ready: Callable[[], bool] = lambda: False


@contextmanager
def running(role: str) -> Iterator[Running]:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("headrace").setLevel(logging.INFO)
    state = Running()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: state.stop.set())
    logging.getLogger("headrace").info("%s starts", role)
    yield state
