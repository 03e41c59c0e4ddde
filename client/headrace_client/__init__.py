"""Each domain's operations, written once for sync, async and pipelined use."""
