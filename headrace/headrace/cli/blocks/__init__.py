"""`headrace blocks`."""

import typer

from headrace.cli.blocks import canvases, reads, writes

app = typer.Typer()
for _verbs in (reads, writes, canvases):
    app.add_typer(_verbs.app)
