"""The public types of processes."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct


class ProcessStatus(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class NodeStatus(StrEnum):
    PENDING = "pending"
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


class ProcessEventType(StrEnum):
    PROCESS_STARTED = "process_started"
    NODE_STARTED = "node_started"
    NODE_RESULT = "node_result"
    NODE_ERROR = "node_error"
    CUSTOM_EVENT = "custom_event"
    PROCESS_RETRIED = "process_retried"
    PROCESS_ENDED = "process_ended"


class ProcessHandle(Struct, frozen=True, kw_only=True):
    """A process as a command left it. `created` is true only for the command that began it."""

    process_id: str
    workflow: str | None
    version: int | None
    status: ProcessStatus
    created: bool


class Process(Struct, frozen=True, kw_only=True):
    """A run of a workflow's version, or with no `workflow` a collection of custom events.

    Once done, `result` maps each node that has no children to its result. It is None where
    those together pass the limits of a document; read them from the nodes then.
    """

    process_id: str
    workflow: str | None
    version: int | None
    hash: str | None
    status: ProcessStatus
    input: Any
    meta: dict[str, Any]
    result: Any
    error: str | None
    parent_id: str | None
    rerun_of: str | None
    total_count: int
    done_count: int
    failed_count: int
    skipped_count: int
    started_at: datetime
    ended_at: datetime | None


class Node(Struct, frozen=True, kw_only=True):
    """One node of a process.

    `kind` is the kind of task that a worker must serve to run it, and None for a sleep or a
    child workflow. `error` is the last failed attempt's. A `reused` result is an earlier run's.
    """

    node_id: str
    status: NodeStatus
    kind: str | None
    hash: str
    parents: list[str]
    attempts: int
    result: Any
    error: str | None
    reused: bool
    executor_id: str | None
    child_id: str | None
    started_at: datetime | None
    ended_at: datetime | None


class ProcessEvent(Struct, frozen=True, kw_only=True):
    """One step in a process's history. Its `id` is a UUID that sorts in the order of events."""

    id: str
    type: ProcessEventType
    name: str | None
    node_id: str | None
    payload: Any
    time: datetime
    executor_id: str | None
