"""The newest fencing token that a block has seen of each lease."""

from headrace_schemas.errors import Code, Refused
from headrace_schemas.leases import Fence

MAX_FENCES = 100
_FORGOTTEN = ""  # no lease has this name; it keeps the newest token of the leases dropped


def admit(seen: dict[str, int], fence: Fence) -> dict[str, int]:
    """`seen` with the fence's token, which must not be older than one seen before.

    Past the bound, the lease with the oldest token is dropped, and that token becomes the
    floor for every lease not listed. Tokens follow the log's time, so a new grant clears it.
    """
    newest = seen.get(fence.lease, seen.get(_FORGOTTEN, fence.token))
    if fence.token < newest:
        raise Refused(
            Code.STALE_FENCE,
            f"the token {fence.token} of the lease {fence.lease!r} is older than {newest}, "
            "which this block has seen",
            {"lease": fence.lease, "token": fence.token, "seen_token": newest},
        )
    seen = {**seen, fence.lease: fence.token}
    if len(seen) - (_FORGOTTEN in seen) > MAX_FENCES:
        token, lease = min((token, lease) for lease, token in seen.items() if lease != _FORGOTTEN)
        del seen[lease]
        seen[_FORGOTTEN] = max(token, seen.get(_FORGOTTEN, token))
    return seen
