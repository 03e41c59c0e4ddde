"""A partition's share of the log, as its owner sees it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from confluent_kafka import KafkaException, Producer

from headrace_log.checkpoints import Readable
from headrace_log.config import Config
from headrace_log.scanner import Scanner
from headrace_log.topics import Log, Topic

_TRANSACTION_SECONDS = 10


class JournalFailure(OSError):
    """Whether the transaction committed is unknown, and the partition may have a new owner."""


class Outgoing(NamedTuple):
    topic: Topic
    partition: int
    key: bytes
    value: bytes | None
    headers: list[tuple[str, Any]] | None = None
    timestamp_ms: int = 0  # 0 is the present


class Journal(Readable, Protocol):
    log: Log
    partition: int

    def fence(self) -> None:
        """Ends the last owner's transaction, and makes all its later ones fail."""

    def commit(self, records: Iterable[Outgoing]) -> int | None:
        """Writes all the records or none. Gives the first event's offset; the rest follow it."""

    def offset_at(self, topic: Topic, partition: int, time_ms: int) -> int: ...

    def close(self) -> None: ...


class KafkaJournal(Scanner):
    def __init__(self, config: Config, log: Log, partition: int) -> None:
        super().__init__(config)
        self.log, self.partition = log, partition
        self._names = {topic: config.topic(topic) for topic in Topic}
        transactional = {
            "transactional.id": config.topic(f"processor-{partition}"),
            # A dead owner's open transaction stalls the readers of all it wrote to, this long.
            "transaction.timeout.ms": _TRANSACTION_SECONDS * 1000,
            "log.queue": True,  # never read, or being fenced would print a raw line among the logs
            "linger.ms": 100,  # a commit flushes
            "queue.buffering.max.messages": 1_000_000,
            "queue.buffering.max.kbytes": 512 * 1024,
        }
        self._producer = Producer(config.producer_options() | transactional)

    def fence(self) -> None:
        try:
            self._producer.init_transactions(_TRANSACTION_SECONDS)
            for name in self._names.values():  # or the first record waits for its metadata
                self._producer.list_topics(name, timeout=_TRANSACTION_SECONDS)
        except KafkaException as error:
            raise JournalFailure(error.args[0].str()) from None

    def commit(self, records: Iterable[Outgoing]) -> int | None:
        producer, names = self._producer, self._names
        first: list[int] = []
        report: Any = lambda _, message: first.append(message.offset())  # noqa: E731
        try:
            producer.begin_transaction()
            for topic, partition, key, value, headers, stamp in records:
                if report and topic is Topic.EVENTS:
                    done, report = report, None
                else:
                    done = None
                producer.produce(
                    names[topic], value, key, partition, done, timestamp=stamp, headers=headers
                )
            producer.commit_transaction(_TRANSACTION_SECONDS)
        except KafkaException as error:
            raise JournalFailure(error.args[0].str()) from None
        except BufferError as error:
            raise JournalFailure(error) from None
        return first[0] if first else None

    def close(self) -> None:
        with suppress(KafkaException):  # a fenced producer raises from every call
            self._producer.purge(blocking=False)
            self._producer.poll(0)
        super().close()
