"""`headrace wallets`."""

from typing import Annotated

import typer

from headrace.cli.common import AsJson, Cursor, Limit, Workspace, show
from headrace_client.client import Client

app = typer.Typer()


@app.command("top-up")
def top_up(
    amount: Annotated[int, typer.Argument(help="Whole credits.")],
    reference: Annotated[str, typer.Option(help="Such as an invoice's number. It counts once.")],
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Grant credits."""
    with Client(workspace=workspace) as hr:
        show(hr.wallets.top_up(amount, reference=reference), as_json)


@app.command()
def get(workspace: Workspace = "default", as_json: AsJson = False) -> None:
    """Show the credits granted, available, frozen and spent."""
    with Client(workspace=workspace) as hr:
        show(hr.wallets.get(), as_json)


@app.command()
def ledger(
    limit: Limit = 100,
    cursor: Cursor = None,
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """List the movements of credits, newest first."""
    columns = ("number", "time", "movement", "amount", "available", "reference", "batch_id")
    with Client(workspace=workspace) as hr:
        show(hr.wallets.ledger(limit=limit, cursor=cursor), as_json, columns)
