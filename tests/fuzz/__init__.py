"""Fuzzing of the parsers that this project wrote.

    pip install atheris
    python -m tests.fuzz paths --seconds 600     # or cursors, framing, files

Each module has `check(data)`, which raises unless the input is taken or cleanly refused, and
`examples()`, from which atheris starts. The tests run the examples and a few mutations of them.
"""

TARGETS = ("paths", "cursors", "framing", "files")
