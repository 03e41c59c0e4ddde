"""Blocks: versioned JSON documents that many sources write at once."""

from headrace_schemas.blocks.facts import BlockDeleted, BlockUnchanged, BlockUpdated, block_of
from headrace_schemas.blocks.nouns import (
    Block,
    BlockChange,
    BlockOperation,
    BlockWrite,
    FieldResult,
    FieldUpdate,
    IgnoredWrite,
    Outcome,
    Owner,
    Writer,
)

__all__ = [
    "Block",
    "BlockChange",
    "BlockDeleted",
    "BlockOperation",
    "BlockUnchanged",
    "BlockUpdated",
    "BlockWrite",
    "FieldResult",
    "FieldUpdate",
    "IgnoredWrite",
    "Outcome",
    "Owner",
    "Writer",
    "block_of",
]
