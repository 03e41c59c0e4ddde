"""`headrace blocks`."""

import sys
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from headrace.cli.common import (
    AsJson,
    Cursor,
    Limit,
    Workspace,
    console,
    errors,
    parse_json,
    print_json,
    show,
    table,
    text,
)
from headrace.cli.dashed import DashedArguments
from headrace.files.blocks import EDGE, FRAME, canvas_of, read_items
from headrace_client.client import Client
from headrace_schemas.blocks import Block, BlockChange, BlockUpdated, BlockWrite, Outcome
from headrace_schemas.blocks.commands import KIND
from headrace_schemas.documents import dump
from headrace_schemas.errors import Refused, invalid
from headrace_schemas.pages import MAX_PAGE

app = typer.Typer()
verb = partial(app.command, cls=DashedArguments)

Id = Annotated[str, typer.Argument(help="The block's id.")]
FieldPath = Annotated[str, typer.Argument(help="Dotted, or a JSON Pointer.")]
Value = Annotated[str, typer.Argument(help="JSON, or - for standard input.")]
Source = Annotated[str, typer.Option(help="Who writes; see `headrace sources list`.")]
Expected = Annotated[int | None, typer.Option(help="Only if the block is at this version.")]
Hold = Annotated[float | None, typer.Option(help="How long to own the field; 0 is for ever.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite what higher sources own.")]


@verb()
def get(
    id: Id,
    version: Annotated[int | None, typer.Option(help="As it was at this version.")] = None,
    at: Annotated[str | None, typer.Option(help="As it was at this ISO 8601 time.")] = None,
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Show a block, with the owners of its fields."""
    with Client(workspace=workspace) as hr:
        block = hr.blocks.get(id, version=version, at=_time(at))
    if as_json:
        print_json(block)
        return
    writer = block.updated_by.source
    show(block, False, ("id", "type", "version", "updated_at", "meta", "data"))
    console.print(text(f"written by {writer}"))
    if block.owners:
        rows = [(at, o.source, o.process_id, o.expires_at) for at, o in block.owners.items()]
        console.print(table(("field", "owner", "process", "until"), rows))


@verb("list")
def list_blocks(
    type: Annotated[str | None, typer.Option(help="Only this type.")] = None,
    contains: Annotated[str | None, typer.Option(help="JSON that the data contains.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """List blocks in order of id."""
    part = None if contains is None else parse_json(contains, "--contains")
    with Client(workspace=workspace) as hr:
        page = hr.blocks.list(type=type, contains=part, limit=limit, cursor=cursor)
    show(page, as_json, ("id", "type", "version", "updated_at"))


@verb()
def put(
    id: Id,
    data: Value,
    type: Annotated[str | None, typer.Option(help="The block's type.")] = None,
    meta: Annotated[str | None, typer.Option(help="A JSON object.")] = None,
    expected_version: Expected = None,
    merge: Annotated[bool, typer.Option("--merge", help="Merge if the version is old.")] = False,
    merge_keys: Annotated[str | None, typer.Option(help='Such as {"items": "name"}.')] = None,
    force: Force = False,
    ttl_seconds: Annotated[float | None, typer.Option(help="Expire after the last write.")] = None,
    source: Source = "user",
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Create a block, or replace its data."""
    with Client(workspace=workspace, source=source) as hr:
        write = hr.blocks.put(
            id,
            _json(data),
            type=type,
            meta=None if meta is None else parse_json(meta, "--meta"),
            expected_version=expected_version,
            on_conflict="merge" if merge else "fail",
            merge_keys=None if merge_keys is None else parse_json(merge_keys, "--merge-keys"),
            force=force,
            ttl_seconds=ttl_seconds,
        )
    _report(write, as_json)


@verb("set")
def set_field(
    id: Id,
    field_path: FieldPath,
    value: Value,
    timestamp: Annotated[str | None, typer.Option(help="When the value arose.")] = None,
    hold_seconds: Hold = None,
    source: Source = "user",
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Set one field, unless its owner outranks the source."""
    with Client(workspace=workspace, source=source) as hr:
        terms: Any = {"timestamp": _time(timestamp), "hold_seconds": hold_seconds}
        _report(hr.blocks.set(id, field_path, _json(value), **terms), as_json)


@verb()
def append(
    id: Id,
    field_path: FieldPath,
    item: Value,
    unique_by: Annotated[str | None, typer.Option(help="The key that identifies items.")] = None,
    source: Source = "user",
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Add an item to a list."""
    with Client(workspace=workspace, source=source) as hr:
        _report(hr.blocks.append(id, field_path, _json(item), unique_by=unique_by), as_json)


@verb()
def patch(
    id: Id,
    patch: Value,
    expected_version: Expected = None,
    source: Source = "user",
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Apply a JSON Patch (a list) or a JSON Merge Patch (an object)."""
    with Client(workspace=workspace, source=source) as hr:
        value = _json(patch)
        apply = hr.blocks.patch if isinstance(value, list) else hr.blocks.merge_patch
        _report(apply(id, value, expected_version=expected_version), as_json)


@verb()
def release(
    id: Id,
    field_path: FieldPath = "",
    source: Source = "user",
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Clear the owners at and below a path, or of the whole block."""
    with Client(workspace=workspace, source=source) as hr:
        _report(hr.blocks.release(id, field_path), as_json)


@verb()
def rollback(
    id: Id,
    to_version: Annotated[int | None, typer.Option(help="By default, the one before.")] = None,
    expected_version: Expected = None,
    source: Source = "user",
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Make a new version with an earlier one's content."""
    with Client(workspace=workspace, source=source) as hr:
        _report(hr.blocks.rollback(id, to_version, expected_version=expected_version), as_json)


@verb()
def delete(
    id: Id,
    expected_version: Expected = None,
    source: Source = "user",
    workspace: Workspace = "default",
) -> None:
    """Delete a block. Its history stays, and rollback brings it back."""
    with Client(workspace=workspace, source=source) as hr:
        hr.blocks.delete(id, expected_version=expected_version)
    console.print(text(f"{id} is deleted"))


@verb()
def history(
    id: Id,
    newest_first: Annotated[bool, typer.Option("--newest-first")] = False,
    limit: Limit = 100,
    cursor: Cursor = None,
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Show who changed what, and which writes were ignored and why."""
    with Client(workspace=workspace) as hr:
        page = hr.blocks.history(id, newest_first=newest_first, limit=limit, cursor=cursor)
    if as_json:
        print_json(page)
        return
    rows = [
        (c.version, c.updated_at, c.updated_by.source, c.operation, _what(c)) for c in page.items
    ]
    console.print(table(("version", "time", "source", "operation", "what"), rows))
    if page.next_cursor:
        errors.print(f"more: --cursor {page.next_cursor}", soft_wrap=True)


@verb()
def watch(
    id: Annotated[str | None, typer.Argument(help="By default, every block.")] = None,
    after: Annotated[str | None, typer.Option(help="A position, or 'start'.")] = None,
    limit: Annotated[int | None, typer.Option(min=0, help="Stop after this many.")] = None,
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Follow writes as they commit. With --json, each is one line with its position."""
    with Client(workspace=workspace) as hr, hr.events.watch(kind=KIND, id=id, after=after) as feed:
        for event in islice(feed, limit):
            body = event.body
            if as_json:
                extra = {"type": event.type, "position": feed.position}
                typer.echo(dump(msgspec.structs.asdict(event) | extra))
                continue
            line = f"{event.time:%H:%M:%S} {event.id} v{body.version} {body.operation} by "
            line += (
                f"{body.source} {text(body.data)}" if type(body) is BlockUpdated else event.source
            )
            console.print(text(line), no_wrap=True, overflow="ellipsis")


@verb("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A canvas, a JSON array of blocks or JSON Lines.")],
    force: Force = False,
    source: Source = "instantiation",
    workspace: Workspace = "default",
    as_json: AsJson = False,
) -> None:
    """Write a file's blocks and edges. Nothing is written if any item is bad."""
    items, refused = read_items(file), []
    with Client(workspace=workspace, source=source) as hr, hr.pipeline() as pipe:
        put = partial(pipe.blocks.put, force=force)
        writes = [put(item.id, item.data, type=item.type, meta=item.meta) for item in items]
        for item, write in zip(items, writes, strict=True):
            try:
                write.result()
            except Refused as error:
                refused.append((item, error))
    for item, refusal in refused[:20]:
        errors.print(text(f"{item.place} ({item.id}): {refusal}"), soft_wrap=True)
    if refused:
        message = f"{len(refused)} of {len(items)} items were not written"
        raise Refused(refused[0][1].code, message)
    edges = sum(EDGE in item.meta for item in items)
    blocks = sum(FRAME not in item.meta for item in items) - edges
    if as_json:
        print_json({"workspace": workspace, "blocks": blocks, "edges": edges})
    else:
        console.print(text(f"imported {blocks} blocks and {edges} edges into {workspace}"))


@verb()
def export(workspace: Workspace = "default") -> None:
    """Print the workspace's blocks and edges as a canvas, in JSON."""
    with Client(workspace=workspace) as hr:
        print_json(canvas_of(_all_blocks(hr)))


def _all_blocks(hr: Client) -> Iterator[Block]:
    page = hr.blocks.list(limit=MAX_PAGE)
    yield from page.items
    while page.next_cursor:
        page = hr.blocks.list(limit=MAX_PAGE, cursor=page.next_cursor)
        yield from page.items


def _json(argument: str) -> Any:
    if argument == "-":
        argument = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    return parse_json(argument, "the value")


def _time(argument: str | None) -> datetime | None:
    """A time with no zone is local."""
    try:
        return None if argument is None else datetime.fromisoformat(argument).astimezone()
    except (ValueError, OverflowError):
        raise invalid(f"{argument!r} is not a time such as 2026-01-31T10:00:00Z") from None


def _report(write: BlockWrite, as_json: bool) -> None:
    if as_json:
        print_json(write)
        return
    console.print(text(f"{write.id} is at version {write.version}"))
    for result in write.results:
        if result.outcome is not Outcome.APPLIED:
            owner = f"; {result.owner.source} owns it" if result.owner else ""
            console.print(text(f"{result.field_path}: {result.outcome}{owner}"))


def _what(change: BlockChange) -> str:
    parts = [path or "everything" for path in change.changed]
    for lost in change.ignored:
        owner = f", {lost.owner.source} owns {lost.owner_path or 'all'}" if lost.owner else ""
        parts.append(f"ignored {lost.field_path} = {text(lost.value):.60} ({lost.outcome}{owner})")
    return ", ".join(parts)
