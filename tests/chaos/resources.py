"""Each process's memory, descriptors and threads over time."""

import time
from collections import defaultdict
from contextlib import suppress
from statistics import median

import psutil

_SETTLED_SECONDS = 300  # a shorter life is mostly warming up
_SLACK = {"MB": 30, "descriptors": 15, "threads": 10}  # allowed on top of a quarter more


class Resources:
    def __init__(self):
        self.lives = defaultdict(list)  # by name and process id: time, and a value for each slack

    def sample(self, nodes):
        while True:
            running = [(node.name, node.child.pid) for node in nodes]
            for name, pid in [*running, ("clients", psutil.Process().pid)]:
                with suppress(psutil.NoSuchProcess):
                    if pid:
                        process = psutil.Process(pid)
                        # The clients share a process with the history, which must grow.
                        megabytes = 0 if name == "clients" else process.memory_info().rss / 2**20
                        values = megabytes, process.num_fds(), process.num_threads()
                        self.lives[name, pid].append((time.monotonic(), *values))
            yield 2

    def levels(self):
        """For each name's longest life: its seconds, and the medians of each of its quarters."""
        longest = {}
        for (name, _), samples in self.lives.items():
            longest[name] = max(longest.get(name, []), samples, key=len)
        for name, samples in sorted(longest.items()):
            if size := len(samples) // 4:
                times, *columns = zip(*samples, strict=True)
                quarters = [[median(c[n * size :][:size]) for n in range(4)] for c in columns]
                yield name, times[-1] - times[0], dict(zip(_SLACK, quarters, strict=True))

    def growth(self):
        for name, seconds, levels in self.levels():
            for what, (_, second, _, last) in levels.items():
                if seconds >= _SETTLED_SECONDS and last > 1.25 * second + _SLACK[what]:
                    yield f"{name} grew from {second:.0f} to {last:.0f} {what}"
