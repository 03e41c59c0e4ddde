"""Workflows: immutable DAGs, addressed by hash.

`messages` holds the commands and events, `definitions` reads and writes the shape that people
write, `plans` checks and hashes it, `references` fills in a config, and `nouns` are public.
"""
