"""One queue for each kind of task: it owns leases, attempts, retries and fairness."""

from headrace_streams.deciders.tasks.decider import QueueDecider

DECIDERS = (QueueDecider(),)
