"""Fetches a node's payload where it was too large to travel with its task."""

from typing import Any

import msgspec

from headrace_client.operations import Domain
from headrace_client.steps import Steps
from headrace_schemas.processes.commands import (
    BY_REFERENCE,
    NodePayload,
    ReadNodePayload,
    process_key,
)
from headrace_schemas.tasks.nouns import Task


def with_payload(domain: Domain[Any], task: Task) -> Steps[Task]:
    """`task` with its whole payload, from the process's owner. Any other task is as it was."""
    if task.process_id is None or task.payload != BY_REFERENCE:
        return task
    key = process_key(task.workspace, task.process_id)
    parents: dict[str, Any] = {}
    while True:
        page: NodePayload = yield domain._send(key, ReadNodePayload(task.index, len(parents)))
        parents.update((named.node_id, named.result) for named in page.parents)
        if not page.more:
            break
    payload = {"input": page.input, "config": page.config, "parents": parents}
    if page.code:
        payload["code"] = msgspec.to_builtins(page.code)
    return msgspec.structs.replace(task, payload=payload)
