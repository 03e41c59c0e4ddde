"""Unique identifiers."""

from headrace_client.ids.domain import Ids
from headrace_client.ids.sequence import IdSequence

__all__ = ["IdSequence", "Ids"]
