"""Which row is due next. The store indexes them all; memory holds only the nearest."""

import heapq
from collections.abc import Mapping
from itertools import islice
from typing import Any

from headrace_streams.runtime.store import Store

_FIRST, _END = b"t", b"u"
_WINDOW = 4096


def timer_key(due: int, row_key: bytes) -> bytes:
    return _FIRST + due.to_bytes(8) + row_key


def due_of(timer: bytes) -> int:
    return int.from_bytes(timer[1:9])


def row_of(timer: bytes) -> bytes:
    return timer[9:]


class Timers:
    """The heap has every timer below `_horizon`, and may have some that are gone."""

    def __init__(self, store: Store, pending: Mapping[bytes, Any]) -> None:
        self._store, self._pending = store, pending
        self._heap: list[bytes] = []
        self._horizon = _FIRST

    def add(self, timer: bytes) -> None:
        if timer < self._horizon:
            heapq.heappush(self._heap, timer)
            if len(self._heap) > 2 * _WINDOW:
                self._heap.sort()
                self._horizon = self._heap[_WINDOW]
                del self._heap[_WINDOW:]

    def first(self, until: int) -> bytes | None:
        """The earliest timer, if it is due by `until`."""
        while True:
            if not self._heap:
                if self._horizon == _END:
                    return None
                self._load()
            elif due_of(timer := self._heap[0]) > until:
                return None
            elif self._pending[timer] if timer in self._pending else self._store.get(timer):
                return timer
            else:
                heapq.heappop(self._heap)

    def _load(self) -> None:
        start = self._horizon
        stored = [key for key, _ in islice(self._store.scan((start, _END)), _WINDOW + 1)]
        self._horizon = stored.pop() if len(stored) > _WINDOW else _END
        self._heap = sorted({*stored, *(k for k in self._pending if start <= k < self._horizon)})
