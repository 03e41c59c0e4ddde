"""Keeps the fuzz targets working without atheris: their examples, and seeded mutations."""

import importlib
from random import Random

import pytest

from tests.fuzz import TARGETS

_MUTATIONS = 150


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_taken_or_refused(name):
    target, random = importlib.import_module(f"tests.fuzz.{name}"), Random(0)
    examples = list(target.examples())
    assert examples
    for example in examples:
        target.check(example)
    for _ in range(_MUTATIONS):
        data = bytearray(random.choice(examples))
        at = random.randrange(len(data))
        data[at : at + random.randrange(3)] = random.randbytes(random.randrange(3))
        target.check(bytes(data))
