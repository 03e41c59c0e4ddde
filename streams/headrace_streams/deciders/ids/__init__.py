"""Grants what no two processes may share: ranges of a sequence, and Snowflake timestamps."""

from headrace_streams.deciders.ids.sequences import SequenceDecider
from headrace_streams.deciders.ids.workers import WorkerIdDecider

DECIDERS = (SequenceDecider(), WorkerIdDecider())
