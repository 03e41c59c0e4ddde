"""Logs, health checks and the metrics endpoint of a role."""
