"""Quix Streams, exactly once: `quix.py KAFKA INPUT OUTPUT COUNT`.

Prints commands a second, not counting the wait for its last commit.
"""

import sys
import tempfile
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from quixstreams import Application

kafka, source, sink, count = *sys.argv[1:4], int(sys.argv[4])
times = []


def swap(command, state):
    times.append(time.monotonic())
    block = state.get("block", {"version": 0})
    assert block["version"] == command["expected_version"]
    block = {"version": block["version"] + 1, "data": command["data"]}
    state.set("block", block)
    return block


with tempfile.TemporaryDirectory() as state:
    app = Application(
        kafka,
        consumer_group=source,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        state_dir=state,
        loglevel="ERROR",
        producer_extra_config={"compression.type": "lz4"},
    )
    app.dataframe(app.topic(source)).apply(swap, stateful=True).to_topic(app.topic(sink))
    app.run(count=count, collect=False)

committed = Consumer({"bootstrap.servers": kafka, "group.id": sink})
committed.assign([TopicPartition(sink, number, OFFSET_BEGINNING) for number in range(4)])
assert len(committed.consume(count, 30)) == count
committed.close()
print(count / (times[-1] - times[0]))
