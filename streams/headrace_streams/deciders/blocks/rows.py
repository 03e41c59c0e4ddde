"""A block's state, and how its events change it."""

from typing import Any

from msgspec.structs import replace

from headrace_schemas.blocks.facts import BlockDeleted, BlockUnchanged
from headrace_schemas.messages import AnyEvent
from headrace_streams.deciders.base import Row


class BlockRow(Row, frozen=True, gc=False):
    version: int
    created_version: int
    block_type: str
    data: Any
    meta: dict[str, Any]
    updated_at_us: int
    source: str
    process_id: str | None
    last_versions: dict[str, int]  # the last version that each source made
    owners: dict[str, list[Any]]
    fences: dict[str, int]
    ttl_us: int
    expires_at_us: int

    def due(self) -> int | None:
        return self.expires_at_us or None


class DeletedBlockRow(Row, frozen=True):
    """What must outlast a block, so that old versions and old tokens never match again."""

    version: int
    fences: dict[str, int]


Root = BlockRow | DeletedBlockRow


def evolved(root: Root | None, event: AnyEvent) -> Root:
    body = event.body
    if type(body) is BlockDeleted:
        return DeletedBlockRow(body.version, body.fences)
    block = root if type(root) is BlockRow else None
    if type(body) is BlockUnchanged:
        assert block is not None
        expiry = {"ttl_us": body.ttl_us, "expires_at_us": body.expires_at_us}
        return replace(block, owners=body.owners, fences=body.fences, **expiry)
    return BlockRow(
        body.version,
        block.created_version if block else body.version,
        body.type,
        body.data,
        body.meta,
        event.time_us,
        body.source,
        body.process_id,
        {**(block.last_versions if block else {}), body.source: body.version},
        body.owners,
        body.fences,
        body.ttl_us,
        body.expires_at_us,
    )
