"""A seeded simulation: the real processor, deciders and projector feed over a simulated Kafka.

    python -m tests.simulation --seeds 0:10000     # a seed replays its failure exactly
    python -m tests.simulation --seeds 7 --trace   # and tells what happened

`run` is the entry. `faults` says what goes wrong, `domains` what callers do and what a model
of each domain expects, and `checks` what must hold for every domain.
"""
