"""PostgreSQL tables folded from events: the projector, queries and replay."""
