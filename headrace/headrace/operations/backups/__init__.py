"""Backups: a consistent cut of the log, its files, and loading them into another log."""
