"""A strong read waits for its barrier's number, which must cover every write answered before."""

from headrace_log.partitioning import key_on
from headrace_schemas.messages import Event
from headrace_schemas.protocol import Barrier
from tests.simulation.callers import refused
from tests.simulation.domains.base import Domain
from tests.simulation.scheduler import require


class Barriers(Domain):
    def start(self):
        self._reads = []
        self.world.script(self._read, 1)

    def _read(self):
        partitions = self.world.cluster.log.partitions
        partition = self.random.randrange(partitions)
        calls = self.world.callers.calls.values()
        answered = [call for call in calls if call.partition == partition and call.replies]
        reply = self.ask(key_on(partition, partitions, Barrier.KIND), Barrier())
        self._reads.append((partition, answered, reply.number))

    def check(self, history):
        firsts = {}
        for events in history.by_partition:
            for event in events:
                firsts.setdefault((event.command_id, event.kind, event.id), event.number)
        for partition, answered, number in self._reads:
            last = len(history.by_partition[partition])
            require(number <= last, f"a read would wait for event {number} of {last}")
            for call in answered:
                if isinstance(call.reply, Event):
                    write = call.reply.number
                elif refused(call.reply):
                    continue
                else:
                    write = firsts.get((call.id, call.key.kind, call.key.id), 0)
                require(write <= number, f"a read at {number} missed event {write}, of {call}")
