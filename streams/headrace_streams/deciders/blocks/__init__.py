"""Versioned JSON documents: compare-and-swap, source priority, merges, patches and rollback."""

from headrace_streams.deciders.blocks.decider import BlockDecider

DECIDERS = (BlockDecider(),)
