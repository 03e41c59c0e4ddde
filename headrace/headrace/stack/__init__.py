"""The local stack: real Kafka, real PostgreSQL and every role, as processes on loopback."""

from headrace.stack.control import ensure_running

__all__ = ["ensure_running"]
