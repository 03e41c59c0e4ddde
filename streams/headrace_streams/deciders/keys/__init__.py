"""The life of an API key: made, used, rotated, revoked."""

from headrace_streams.deciders.keys.decider import ApiKeyDecider

DECIDERS = (ApiKeyDecider(),)
