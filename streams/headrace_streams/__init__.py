"""Pure deciders, and the runtime that feeds them from Kafka."""
