"""How a role waits for a server that is not there yet."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from headrace_schemas.errors import Unavailable

T = TypeVar("T")

logger = logging.getLogger("headrace")


def patiently(attempt: Callable[[], T], stop: threading.Event) -> T | None:
    """Repeats `attempt` while it raises `Unavailable`, saying why. None if stopped first."""
    said = ""
    while not stop.is_set():
        try:
            return attempt()
        except Unavailable as error:
            if error.message != said:
                logger.warning("waiting: %s", said := error.message)
            stop.wait(0.5)
    return None
