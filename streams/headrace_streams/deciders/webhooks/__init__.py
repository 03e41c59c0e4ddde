"""Webhook deliveries, which own one task at a time, and each workspace's salts."""

from headrace_streams.deciders.webhooks.deliveries import DeliveryDecider
from headrace_streams.deciders.webhooks.salts import SaltDecider

DECIDERS = (DeliveryDecider(), SaltDecider())
