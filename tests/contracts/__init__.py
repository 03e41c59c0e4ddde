"""What a release promises to keep. `python -m tests.contracts` records additions."""
