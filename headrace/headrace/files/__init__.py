"""Reads the files that commands take."""
