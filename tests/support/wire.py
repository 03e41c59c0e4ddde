"""Talks to a deployment's topics directly, as a producer in another language would."""

import uuid

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from headrace_log.partitioning import partition_of
from headrace_log.scanner import Scanner
from headrace_log.topics import Topic
from headrace_schemas import codec
from tests.support.waiting import wait_until


class Wire:
    def __init__(self, deployment, **producer_options):
        self.config, self.partitions = deployment.config, deployment.log.partitions
        self.producer = Producer(self.config.producer_options() | producer_options)
        self.client = uuid.uuid4().hex

    def send(self, key, value, *, command_id=None, partition=None, headers=()):
        command_id = command_id or uuid.uuid4().hex
        partition = partition_of(key or b"", self.partitions) if partition is None else partition
        headers = [("id", command_id), ("reply", f"0:{self.client}"), *headers]
        topic = self.config.topic(Topic.COMMANDS)
        self.producer.produce(topic, value, key, partition, headers=headers)
        assert self.producer.flush(30) == 0
        return command_id

    def replies(self):
        return [
            (answer.tag, codec.decode(answer.message))
            for record in self.records(Topic.REPLIES, [0])
            if record.headers == [("client", self.client.encode())]
            for answer in codec.decode(record.value).answers
        ]

    def reply(self, command_id):
        return wait_until(lambda: dict(self.replies()).get(command_id))

    def ask(self, key, value, **options):
        return self.reply(self.send(key, value, **options))

    def records(self, topic, partitions=None):
        with Scanner(self.config) as scanner:
            return [
                record
                for partition in partitions or range(self.partitions)
                for record in scanner.read(topic, partition, scanner.bounds(topic, partition)[0])
            ]

    def messages(self, topic):
        return [codec.decode(record.value) for record in self.records(topic)]

    def delete_all_records(self, topic):
        admin = AdminClient(self.config.client_options())
        ends = [TopicPartition(self.config.topic(topic), p, -1) for p in range(self.partitions)]
        for deletion in admin.delete_records(ends).values():
            deletion.result()
