"""A block's data and owners while one command edits them."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from headrace_schemas.blocks.facts import owner_of
from headrace_schemas.blocks.nouns import IgnoredWrite, Outcome
from headrace_schemas.documents import dump
from headrace_schemas.errors import invalid
from headrace_schemas.fields import SECOND
from headrace_schemas.settings import Source
from headrace_streams.deciders.blocks import paths
from headrace_streams.deciders.blocks.equality import equal
from headrace_streams.deciders.blocks.owners import Owners, at_and_above, beneath, live
from headrace_streams.deciders.blocks.paths import MISSING, Path
from headrace_streams.deciders.blocks.priority import PROCESS, SOURCE, TIMESTAMP, Claim, contest

IGNORED_VALUE_BYTES = 4096

Loss = tuple[Outcome, str | None]
"""How a write lost, and the pointer of the owner that beat it."""


class Outranked(Exception):
    """An all-or-nothing write lost. The draft's `ignored` says where."""


class Draft:
    __slots__ = ("accepted", "changed", "data", "ignored", "now", "owners", "sources")

    def __init__(self, data: Any, owners: Owners, sources: Mapping[str, Source], now: int) -> None:
        self.data, self.sources, self.now = data, sources, now
        self.owners = live(owners, now)
        self.changed: list[str] = []
        self.ignored: list[dict[str, Any]] = []
        self.accepted = False  # whether anything was written, if only the same value again

    def claim(
        self,
        source: str,
        process_id: str | None,
        hold_seconds: float | None,
        timestamp: int | None = None,
    ) -> Claim:
        """The owner that a writer becomes."""
        if (known := self.sources.get(source)) is None:
            raise invalid(
                f"there is no source {source!r}: use one of {', '.join(self.sources):.200}, "
                "or add it with `headrace sources set`"
            )
        hold = known.hold_seconds if hold_seconds is None else hold_seconds
        expiry = self.now + round(hold * SECOND) if hold else 0
        return [source, process_id, self.now if timestamp is None else timestamp, expiry]

    def priority(self, claim: Claim) -> int:
        return self.sources[claim[SOURCE]].priority

    def rivals(self, path: Path) -> list[str]:
        """The owned pointers at, above and below `path`."""
        pointer = paths.pointer(path)
        return at_and_above(self.owners, pointer) + self._beneath(path, pointer)

    def loss(
        self, rivals: Iterable[str], writer: Claim, timestamp: int | None = None
    ) -> Loss | None:
        """The writer's loss against the strongest rival, or None if it wins against them all."""
        worst, strength = None, (-1, -1)
        for pointer in rivals:
            owner = self.owners[pointer]
            outcome = contest(self.sources, writer, timestamp, owner)
            if outcome is not Outcome.APPLIED:
                theirs = (self.priority(owner), owner[TIMESTAMP])
                if theirs > strength:
                    worst, strength = (outcome, pointer), theirs
        return worst

    def ignore(self, index: int, field_path: str, value: Any, writer: Claim, loss: Loss) -> None:
        outcome, pointer = loss
        if value is MISSING or len(dump(value)) > IGNORED_VALUE_BYTES:
            value = None
        owner = None if pointer is None else owner_of(*self.owners[pointer])
        who = (writer[SOURCE], writer[PROCESS])
        ignored = IgnoredWrite(index, field_path, outcome, value, *who, pointer, owner)
        self.ignored.append(msgspec.to_builtins(ignored))

    def write(self, path: Path, value: Any, writer: Claim) -> bool:
        """Makes the writer the owner of `path`. Says whether the value there changed."""
        pointer = paths.pointer(path)
        changes = not equal(paths.find(self.data, path), value)
        self.disown(path, pointer)
        if changes:
            self.data = paths.assign(self.data, path, value)
            self.changed.append(pointer)
        self.owners[pointer], self.accepted = writer, True
        return changes

    def disown(self, path: Path, pointer: str) -> None:
        """Clears the owners at and below `path`."""
        self.owners.pop(pointer, None)
        for inner in self._beneath(path, pointer):
            del self.owners[inner]

    def _beneath(self, path: Path, pointer: str) -> list[str]:
        # Only a container has owners below it, so most writes need no scan of the table.
        is_container = type(paths.find(self.data, path)) in (dict, list)
        return beneath(self.owners, pointer) if is_container else []
