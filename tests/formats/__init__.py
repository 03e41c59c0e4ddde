"""Logs, snapshots and backups as each release wrote them. Never change a released folder."""
