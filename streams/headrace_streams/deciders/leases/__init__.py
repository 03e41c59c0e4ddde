"""Named locks: one holder at a time, and a line of those who wait."""

from headrace_streams.deciders.leases.decider import LeaseDecider

DECIDERS = (LeaseDecider(),)
