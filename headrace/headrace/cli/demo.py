"""`headrace demo`."""

import os
import shutil
import sys

from headrace.cli.common import console
from headrace.stack.control import ensure_running
from headrace_schemas.environment import default_stack_dir


def demo() -> None:
    """Start the local stack, show the product at work, and say what to try next."""
    from headrace import Client
    from headrace.demo import tour

    variables = ensure_running(default_stack_dir(), report=console.print)
    for name in [name for name in os.environ if name.startswith("HEADRACE_")]:
        del os.environ[name]  # the demo must never write to a real deployment
    os.environ.update(variables)
    with Client() as hr:
        workspace = tour(hr, console)
    program = "headrace" if shutil.which("headrace") else os.path.relpath(sys.argv[0])
    console.rule("What next")
    link = (
        f"{variables['HEADRACE_URL']}/#key={variables['HEADRACE_ADMIN_KEY']}&workspace={workspace}"
    )
    console.print(f"Open the console: {link}\n", soft_wrap=True)
    steps = {
        f"blocks list -w {workspace}": "query what the demo wrote",
        f"tail -w {workspace} --after start": "read its events",
        "env": "addresses for your own code, and for psql",
        "down": "stop the stack; its data stays",
    }
    for verb, why in steps.items():  # unwrapped, so that each can be pasted
        console.print(f"{program} {verb:32} # {why}", soft_wrap=True)
