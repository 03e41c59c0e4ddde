"""The views `batches` and `tasks`."""

from headrace_projections.domains.batches.handlers import PROJECTION

__all__ = ["PROJECTION"]
