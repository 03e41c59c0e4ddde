"""Keeps a process's switches until Kafka can take them, and sends them in order."""

import secrets
import threading
from collections import deque
from typing import Any

from headrace_producers.ids.asking import Post
from headrace_schemas.errors import OutcomeUnknown, Unavailable
from headrace_schemas.ids.sequences import ReportIdSwitch
from headrace_schemas.keys import Key

KEPT = 1000


class SwitchReports:
    """Past `KEPT` unsent reports, later switches are only logged and counted."""

    def __init__(self, post: Post) -> None:
        self._post = post
        self._unsent: deque[tuple[Key, ReportIdSwitch, str]] = deque()
        self._sending = threading.Lock()

    def add(self, key: Key, report: ReportIdSwitch) -> None:
        if len(self._unsent) < KEPT:
            self._unsent.append((key, report, secrets.token_hex(12)))
        self.tend()

    def tend(self) -> None:
        if not self._sending.acquire(blocking=False):
            return
        if self._unsent:
            key, report, idempotency_key = self._unsent[0]
            self._post(key, report, self._hear, idempotency_key)
        else:
            self._sending.release()

    def _hear(self, reply: Any) -> None:
        settled = not isinstance(reply, Unavailable | OutcomeUnknown)
        if settled:
            self._unsent.popleft()
        self._sending.release()
        if settled:
            self.tend()
