"""The local stack: real Kafka, real PostgreSQL and every role, as processes on loopback."""
