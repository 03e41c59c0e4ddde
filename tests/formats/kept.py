"""The kept files, and a journal that serves a kept log at its original offsets."""

import gzip
from pathlib import Path

import msgspec
import psycopg

from headrace_log.scanner import Stored
from headrace_log.topics import Log, Topic

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/backup"))


class KeptLog(msgspec.Struct):
    id: str
    partitions: list[dict[Topic, list[Stored]]]

    def save(self, folder):
        (folder / "log.msgpack.gz").write_bytes(
            gzip.compress(msgspec.msgpack.encode(self), mtime=0)
        )

    @classmethod
    def load(cls, folder):
        raw = gzip.decompress((folder / "log.msgpack.gz").read_bytes())
        return msgspec.msgpack.decode(raw, type=cls)


class KeptJournal:
    def __init__(self, kept, partition):
        self.log, self.partition = Log(kept.id, len(kept.partitions)), partition
        self.topics = kept.partitions[partition]

    def bounds(self, topic, partition):
        records = self.topics[topic]
        return 0, records[-1].offset + 1 if records else 0

    def read(self, topic, partition, offset, end=None):
        end = self.bounds(topic, partition)[1] if end is None else end
        return (record for record in self.topics[topic] if offset <= record.offset < end)

    def offset_at(self, topic, partition, time_ms):
        later = (record.offset for record in self.topics[topic] if record.timestamp >= time_ms)
        return next(later, self.bounds(topic, partition)[1])


def view_rows(deployment):
    """Every public view's rows, as JSON values."""
    with psycopg.connect(deployment.config.database_url, options="-c timezone=UTC") as connection:

        def column(query):
            return [value for (value,) in connection.execute(query)]

        views = column("SELECT viewname FROM pg_views WHERE schemaname = 'headrace' ORDER BY 1")
        return {
            name: column(f"SELECT to_jsonb(v) FROM headrace.{name} v ORDER BY v::text")
            for name in views
            if name != "projection_status"
        }
