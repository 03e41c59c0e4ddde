"""Programs that only tests need, from conda-forge."""

import subprocess
import sys

from headrace.stack import tools


def conda(package):
    """The folder that the package is installed in."""

    def install(target):
        subprocess.run([sys.executable, "-m", "headrace.stack.conda", target, package], check=True)

    return tools.cached(f"test-{package}", install)
