"""Feeds deciders from Kafka and commits what they decide. It knows no domain."""
