"""What has been decided but not committed."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from headrace_schemas.limits import MB
from headrace_schemas.protocol import Answer, Checkpoint
from headrace_streams.runtime.journal import Outgoing
from headrace_streams.runtime.state import Rows

Answers = dict[bytes, list[Answer]]
"""By reply address."""

BATCH_BYTES = 16 * MB
BATCH_DECISIONS = 2000  # about 100 ms of work


@dataclass(slots=True)
class Batch:
    events: list[Outgoing] = field(default_factory=list)
    others: list[Outgoing] = field(default_factory=list)  # follow-ups and dead letters
    versions: list[tuple[bytes, int, int]] = field(default_factory=list)  # entity, version, event
    rows: Rows = field(default_factory=dict)
    receipts: dict[bytes, bytes] = field(default_factory=dict)
    early: Answers = field(default_factory=lambda: defaultdict(list))
    late: Answers = field(default_factory=lambda: defaultdict(list))
    size: int = 0
    decisions: int = 0
    capped: int = 0  # records whose time was too far ahead
    opened: float | None = None  # on the monotonic clock, at its first record
    urgent: bool = False  # somebody waits for the commit
    tainted: bool = False  # something from outside the log entered a decision

    # Set when it is sealed, and by its commit.
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    snapshot: Collection[bytes] = ()
    began: float = 0.0
    first_offset: int | None = None

    @property
    def full(self) -> bool:
        return self.size >= BATCH_BYTES or self.decisions >= BATCH_DECISIONS
