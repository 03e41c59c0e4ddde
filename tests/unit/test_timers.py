import random

from headrace_streams.runtime import timers
from headrace_streams.runtime.store import RocksStore
from headrace_streams.runtime.timers import Timers, timer_key


def test_timers_come_in_order_through_a_window_far_smaller_than_their_number(tmp_path, monkeypatch):
    monkeypatch.setattr(timers, "_WINDOW", 4)
    chance, store, pending, live = random.Random(1), RocksStore(tmp_path, 1), {}, set()
    index = Timers(store, pending)
    for step in range(3000):
        roll = chance.random()
        if roll < 0.5:
            live.add(timer := timer_key(chance.randrange(1000), b"s%d" % step))
            pending[timer] = b"due"
            index.add(timer)
        elif roll < 0.9 and live:
            live.remove(timer := min(live) if roll < 0.8 else chance.choice(sorted(live)))
            pending[timer] = None
        else:
            store.write(pending)
            pending.clear()
        assert index.first(until=1000) == min(live, default=None)
        assert len(index._heap) <= 8 + len(pending)
