"""A processor drains waiting compare-and-swap commands, beside other stream processors."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import httpx
from confluent_kafka import Producer

from benchmarks.documents import document
from benchmarks.harness import Bench
from headrace_log.topics import Topic
from headrace_schemas import codec
from headrace_schemas.blocks.commands import PutBlock
from headrace_schemas.keys import Key
from headrace_schemas.protocol import new_command_id

BLOCKS = 10_000


def _commands(count: int) -> Iterator[tuple[str, int, object]]:
    for n in range(count):
        yield f"b{n % BLOCKS}", n // BLOCKS, document(n)


def _headrace(bench: Bench, count: int) -> float:
    """With receipts, snapshots and replies, which the peers go without."""
    with bench.deployment(start=False) as deployment:
        topic = deployment.config.topic(Topic.COMMANDS)
        producer = Producer(deployment.config.producer_options())
        for name, version, data in _commands(count):
            value = codec.encode_command(PutBlock(data, expected_version=version))
            headers = {"id": new_command_id(), "reply": "0:benchmark"}
            producer.produce(topic, value, Key("w", "block", name).encode(), headers=headers)
            producer.poll(0)
        producer.flush()
        processor = deployment.start("processor")
        url = processor.monitor + "/metrics"
        with httpx.Client() as http:
            processor.wait_for("from the snapshot")  # just before its first command
            began = time.monotonic()
            while time.monotonic() < began + 300:
                with suppress(TypeError):  # no event yet
                    made = float(re.search(r'"BlockUpdated"} (.*)', http.get(url).text)[1])
                    if made == count:
                        return count / (time.monotonic() - began)
                time.sleep(0.1)
    raise TimeoutError("the backlog was not drained")


def _peer(bench: Bench, run: Callable[..., str], count: int) -> float:
    with bench.topics("flushed", "flushed") as (source, sink):
        producer = Producer({"bootstrap.servers": bench.servers.kafka, "partitioner": "murmur2"})
        for name, version, data in _commands(count):
            producer.produce(source, json.dumps({"expected_version": version, "data": data}), name)
            producer.poll(0)
        producer.flush()
        return float(run(bench.servers.kafka, source, sink, count))


def run(bench: Bench) -> None:
    count = bench.size(80_000)
    quix = bench.peer("quix", "quixstreams")
    faust = bench.peer("faust_table", "faust-streaming==0.15.3", "aiokafka==0.14.0", "packaging")
    rates = bench.compare(
        "A processor drains a backlog",
        "commands/s",
        {
            "Headrace": lambda: _headrace(bench, count),
            "Quix Streams": lambda: _peer(bench, quix, count),
            "Faust Table": lambda: _peer(bench, faust, count // 16),
        },
        warm=False,  # each turn starts a new process
    )
    bench.figure("times Quix Streams", rates["Headrace"] / rates["Quix Streams"], at_least=1)
    bench.figure("times Faust's Table", rates["Headrace"] / rates["Faust Table"], at_least=12)
