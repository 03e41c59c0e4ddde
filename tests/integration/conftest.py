import os
import shutil

import pytest

from headrace.stack import tools

PROGRAMS = {"node": "nodejs", "jq": "jq", "curl": "curl", "openssl": "openssl"}


@pytest.fixture(scope="session", autouse=True)
def _programs():
    """What the examples and guides call, from conda-forge where this machine lacks it."""
    for program, package in PROGRAMS.items():
        if not shutil.which(program):
            os.environ["PATH"] += f"{os.pathsep}{tools.conda(package, program, package) / 'bin'}"
