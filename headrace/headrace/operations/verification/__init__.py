"""Verification: the projections against the log, and the log against its own rules."""
