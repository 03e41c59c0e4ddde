"""Headrace beside its peers. Each module has `run(bench)`; see `python -m benchmarks --help`."""
