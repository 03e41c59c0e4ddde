"""Which partition owns a key: murmur2, as Kafka's Java producer computes it."""

from functools import lru_cache
from itertools import count

from confluent_kafka import murmur2

from headrace_schemas.keys import SYSTEM, Key


def partition_of(key: bytes, partitions: int) -> int:
    return murmur2(key, partitions)


@lru_cache(maxsize=4096)
def key_on(partition: int, partitions: int, kind: str) -> Key:
    """A partition's own entity of `kind`: the first numbered id that lands on it."""
    keys = (Key(SYSTEM, kind, str(number)) for number in count())
    return next(key for key in keys if partition_of(key.encode(), partitions) == partition)
