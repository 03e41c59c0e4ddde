"""Leases: named locks whose fencing tokens only grow."""

from headrace_schemas.fields import Name
from headrace_schemas.messages import Record


class Fence(Record, frozen=True):
    """A lease's name and token. A block refuses a token older than one it has seen."""

    lease: Name
    token: int
