"""Callers take ranges and worker ids. No two may ever be able to make one identifier."""

from collections import defaultdict
from itertools import pairwise

from headrace_schemas.ids.sequences import AdvanceSequence, GrantIdRange, sequence_key
from headrace_schemas.ids.workers import LeaseWorkerId, ReleaseWorkerId, RenewWorkerId, workers_key
from tests.simulation.callers import refused
from tests.simulation.domains.base import Domain
from tests.simulation.scheduler import require


class Ids(Domain):
    def start(self):
        self._reservations = defaultdict(list)  # by worker id: the timestamps that holders may use
        for _ in range(3):
            self.world.script(self._take_range, 0.5)
            self.world.script(self._hold_worker_id, 0.7)

    def _take_range(self):
        datacenter = self.random.randrange(2)
        key = sequence_key("acme", "shop", "order", datacenter)
        reply = self.ask(key, GrantIdRange("holder", self.random.randint(1, 1000)))
        if not refused(reply) and self.random.random() < 0.2:
            leap = self.random.choice(
                (0, 500, 500, 85 * 10**10 * (reply.body.next_id % 10**12 < 10**9))
            )
            self.ask(key, AdvanceSequence(reply.body.next_id + leap))

    def _hold_worker_id(self):
        draw, key = self.random.choice, workers_key(0)
        clock_ms = self.world.faults.wall_ms() + draw((0, -(10**7), 10**7))
        if refused(grant := self.ask(key, LeaseWorkerId("holder", clock_ms), own_key=False)):
            return
        lease, last_ms = grant.body, grant.body.last_ms
        self.world.scheduler.sleep(self.random.uniform(0, 1))
        renewal = RenewWorkerId(lease.worker, lease.token, clock_ms + 5000)
        if draw((True, False)) and not refused(reply := self.ask(key, renewal)):
            last_ms = reply.body.last_ms
        if self.random.random() < 0.85:  # else it runs on, cut off, up to its bound
            last_ms = min(lease.first_ms + draw((0, 10, 10**6)), last_ms)
            self.ask(key, ReleaseWorkerId(lease.worker, lease.token, last_ms))
        if lease.first_ms <= last_ms:
            self._reservations[lease.worker].append((lease.first_ms, last_ms))

    def check(self, history):
        next_ids = {}
        for entry in history.entries("sequence"):
            first = next_ids.get(entry.key, (int(entry.key.id[-1]) + 1) * 10**12)
            if isinstance(entry.command, GrantIdRange):
                next_ids[entry.key] = first + entry.command.count
                entry.expect((first, next_ids[entry.key]))
            elif entry.command.to < first:
                entry.expect("INVALID_STATE")
            else:
                next_ids[entry.key] = entry.command.to
                entry.expect((None, entry.command.to))
        history.compare("sequence", lambda e: (getattr(e.body, "first_id", None), e.body.next_id))
        for worker, spans in self._reservations.items():
            for earlier, later in pairwise(sorted(spans)):
                require(earlier[1] < later[0], f"worker id {worker} had {earlier} and {later}")
