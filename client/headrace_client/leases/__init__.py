"""Named locks with fencing tokens."""

from headrace_client.leases.domain import Leases
from headrace_client.leases.holding import HeldLease

__all__ = ["HeldLease", "Leases"]
