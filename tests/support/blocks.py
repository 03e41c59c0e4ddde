"""One block in a `World`."""

import pytest

from headrace_schemas.blocks import commands
from headrace_schemas.errors import Refused
from headrace_schemas.keys import Key
from headrace_schemas.messages import Event
from tests.support.world import World

KEY = Key("w", commands.KIND, "b")


class OneBlock:
    def __init__(self, data):
        self.world = World()
        self.put(data)

    def send(self, command):
        reply = self.world.send(KEY, command)
        return reply.body if isinstance(reply, Event) else reply

    def put(self, data, source="workflow", **terms):
        return self.send(commands.PutBlock(data, source=source, **terms))

    def merge(self, base, data, source="workflow", **terms):
        """Gives the paths that the writer lost."""
        reply = self.put(data, source, expected_version=base, merge=True, **terms)
        return [lost["field_path"] for lost in reply.ignored]

    def set(self, path, value, source="workflow", timestamp=None, **terms):
        """Gives the outcome."""
        updates = [commands.BlockField(path, value, timestamp_us=timestamp)]
        ignored = self.send(commands.SetBlockFields(updates, source=source, **terms)).ignored
        return ignored[0]["outcome"] if ignored else "applied"

    def patch(self, *operations, source="workflow"):
        return self.send(commands.PatchBlock(list(operations), source=source))

    def read(self):
        return self.send(commands.ReadBlock())

    @property
    def data(self):
        return self.read().data

    @property
    def version(self):
        return self.read().version

    @property
    def owners(self):
        return {path: claim[0] for path, claim in self.read().owners.items()}


def refused(code, call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    assert caught.value.code is code, caught.value
    return caught.value
