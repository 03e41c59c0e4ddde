"""Runs one target under atheris. An input that fails is saved as `crash-*`; pass it as --input."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

import atheris

from tests.fuzz import TARGETS

_OURS = ["headrace", "headrace_schemas", "headrace_log", "headrace_streams", "headrace_projections"]


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--input", type=Path, help="check this one input, and stop")
    parser.add_argument("--corpus", type=Path, help="a folder that keeps inputs between runs")
    options = parser.parse_args()
    if options.input:
        importlib.import_module(f"tests.fuzz.{options.target}").check(options.input.read_bytes())
        return
    with atheris.instrument_imports(include=_OURS):
        target = importlib.import_module(f"tests.fuzz.{options.target}")
        examples = list(target.examples())
    corpus = options.corpus or Path(tempfile.mkdtemp(prefix="headrace-fuzz-"))
    corpus.mkdir(parents=True, exist_ok=True)
    for number, example in enumerate(examples):
        (corpus / f"example-{number}").write_bytes(example)
    limits = [f"-max_total_time={options.seconds}", "-max_len=4096", "-timeout=120"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, "-print_final_stats=1"], target.check)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
