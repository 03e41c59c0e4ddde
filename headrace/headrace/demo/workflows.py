"""A workflow fills in a block, loses one field to a person, and runs again after a change."""

from typing import Any

from rich.console import Console

from headrace import Client

BLOCK = "trailer"


def _definition(subtitles: str) -> dict[str, Any]:
    def setter(id: str, field_path: str, value: Any) -> dict[str, Any]:
        config = {"block_id": BLOCK, "field_path": field_path, "value": value}
        return {"id": id, "handler": "set_block", "config": config}

    return {
        "name": "publish-video",
        "nodes": [
            {"id": "render", "handler": "sleep", "config": {"seconds": 0.2}},
            setter("name", "title", {"$ref": "/input/title"}),
            setter("subtitle", "subtitles", subtitles),
            setter("release", "status", "published"),
        ],
        "links": [
            {"from": "render", "to": "name"},
            {"from": "render", "to": "subtitle"},
            {"from": "name", "to": "release"},
            {"from": "subtitle", "to": "release"},
        ],
    }


def _tell(hr: Client, console: Console, process_id: str) -> None:
    hr.processes.wait(process_id, timeout_seconds=30)
    for node in hr.processes.nodes(process_id).items:
        outcome = node.result["outcome"] if node.result else node.error or ""
        note, style = ("reused", "dim") if node.reused else (outcome, "green")
        console.print(f"  {node.node_id:<10}{node.status:<7}{note}", style=style)
    console.print(f"  the block: {hr.blocks.get(BLOCK).data}")


def show(hr: Client, console: Console) -> None:
    console.rule("Workflows: a rerun does only what changed")
    hr.using(source="workflow").blocks.put(BLOCK, {"status": "draft"})
    hr.using(source="user").blocks.set(BLOCK, "title", "Director's cut")

    first = hr.workflows.publish(_definition("en"))
    console.print(
        f"A DAG writes three fields of a block, whose title a person set ({first.hash:.8}):"
    )
    run = hr.processes.start(first.name, input={"title": "Untitled 7"})
    _tell(hr, console, run.process_id)

    second = hr.workflows.publish(_definition("en, fr"))
    console.print(f"One node changes ({second.hash:.8}). A rerun runs it and what is below it:")
    _tell(hr, console, hr.processes.rerun(run.process_id).process_id)
