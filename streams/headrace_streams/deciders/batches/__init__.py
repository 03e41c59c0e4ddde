"""A batch feeds its items to a queue, counts their outcomes and asks its wallet to settle."""

from headrace_streams.deciders.batches.decider import BatchDecider

DECIDERS = (BatchDecider(),)
