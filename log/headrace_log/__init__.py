"""Kafka settings, topics, positions and the reader of committed events."""
