"""Identifiers: ranges of sequences, and leased worker ids for Snowflakes."""
