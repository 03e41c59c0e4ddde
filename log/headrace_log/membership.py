"""Shares the partitions among the running copies of a reader, through a consumer group."""

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from headrace_log.config import Config
from headrace_log.topics import Topic


class Membership:
    """Holds the seat only: it reads nothing, and the group's offsets play no part."""

    def __init__(self, config: Config, group: str) -> None:
        self._partitions: frozenset[int] = frozenset()
        seat = {
            "group.id": config.topic(group),
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 500,
            "max.poll.interval.ms": 60_000,
        }
        self._consumer = Consumer(config.consumer_options() | seat)
        self._consumer.subscribe([config.topic(Topic.EVENTS)], on_assign=self._assigned)

    def partitions(self, timeout: float = 0) -> frozenset[int]:
        """This member's last share. Call it often: a rebalance waits for it."""
        self._consumer.poll(timeout)
        return self._partitions

    def close(self) -> None:
        self._consumer.close()

    def _assigned(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        for place in assigned:
            place.offset = OFFSET_END
        consumer.assign(assigned)
        consumer.pause(assigned)
        self._partitions = frozenset(place.partition for place in assigned)
