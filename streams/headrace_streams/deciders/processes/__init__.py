"""Runs of workflows."""

from headrace_streams.deciders.processes.decider import ProcessDecider

DECIDERS = (ProcessDecider(),)
