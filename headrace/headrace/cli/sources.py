"""`headrace sources`."""

from typing import Annotated

import typer

from headrace.cli.common import AsJson, show
from headrace_client.client import Client

app = typer.Typer()


@app.command("list")
def list_sources(as_json: AsJson = False) -> None:
    """List the sources, highest priority first."""
    with Client() as hr:
        show(hr.admin.sources(), as_json)


@app.command("set")
def set_source(
    name: str,
    priority: Annotated[int, typer.Option(help="A higher one wins a field.")],
    hold_seconds: Annotated[
        float | None, typer.Option(help="How long it owns what it writes; 0 is for ever.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add or change a source."""
    with Client() as hr:
        show(hr.admin.set_source(name, priority=priority, hold_seconds=hold_seconds), as_json)
