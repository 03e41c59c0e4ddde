"""A block's events, and the reply that carries a block when no version was made.

`owners` maps a JSON Pointer to `[source, process_id, timestamp_us, expires_at_us]`, and `fences`
a lease's name to the newest token seen. A time or a time to live of 0 is never.
"""

from functools import lru_cache
from typing import Any

from headrace_schemas.blocks.nouns import Block, BlockOperation, Owner, Writer
from headrace_schemas.fields import Json, JsonObject, to_datetime
from headrace_schemas.messages import Event, Fact, Reply


class BlockUpdated(Fact, frozen=True):
    """A block has a new version. `changed` lists JSON Pointers; `ignored`, writes that lost."""

    version: int
    type: str
    data: Json
    meta: JsonObject
    operation: BlockOperation
    source: str
    process_id: str | None
    changed: Json
    ignored: Json
    owners: JsonObject
    fences: JsonObject
    ttl_us: int
    expires_at_us: int


class BlockUnchanged(Fact, frozen=True):
    """A write made no version: it lost, or it changed only owners, fences or the expiry."""

    version: int
    operation: BlockOperation
    process_id: str | None
    ignored: Json
    owners: JsonObject
    fences: JsonObject
    ttl_us: int
    expires_at_us: int


class BlockDeleted(Fact, frozen=True):
    """A block was deleted, or it expired, at `version`. A new creation takes the next number."""

    version: int
    operation: BlockOperation
    process_id: str | None
    fences: JsonObject


class CurrentBlock(Reply, frozen=True):
    """A block as it stands, and the writes of this command that lost."""

    version: int
    type: str
    data: Json
    meta: JsonObject
    updated_at_us: int
    source: str
    process_id: str | None
    ignored: Json
    owners: JsonObject
    expires_at_us: int


@lru_cache(maxsize=256)  # one write owns many fields
def owner_of(source: str, process_id: str | None, timestamp: int, expires: int) -> Owner:
    until = to_datetime(expires) if expires else None
    return Owner(source, process_id, to_datetime(timestamp), until)


def block_fields(body: BlockUpdated | CurrentBlock, updated_at_us: int) -> tuple[Any, ...]:
    """The fields of a `Block` that follow its id."""
    return (
        body.type,
        body.version,
        body.data,
        body.meta,
        to_datetime(updated_at_us),
        Writer(body.source, body.process_id),
        {path: owner_of(*claim) for path, claim in body.owners.items()},
        to_datetime(body.expires_at_us) if body.expires_at_us else None,
        None,
    )


def block_of(event: Event[BlockUpdated]) -> Block:
    """The version that `event` made."""
    return Block(event.workspace, event.id, *block_fields(event.body, event.time_us))
