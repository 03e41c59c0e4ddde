"""The views `blocks` and `block_history`."""

from headrace_projections.domains.blocks.tables import PROJECTION

__all__ = ["PROJECTION"]
