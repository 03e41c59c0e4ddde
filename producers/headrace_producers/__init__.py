"""Sending commands and awaiting replies; identifier generators."""
