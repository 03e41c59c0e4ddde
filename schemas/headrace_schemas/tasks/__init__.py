"""Tasks: the one mechanism that runs batch items, workflow nodes and webhook deliveries.

`owners` is what an entity says to a queue and hears back, `workers` is what a worker says,
`facts` are a queue's events, and `nouns` are the public types.
"""
