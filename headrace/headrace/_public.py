"""What `import headrace` offers, and every later release keeps.

A name is here if users construct it, catch it, compare with it or project it, or if it is a handle
or a thing that a domain stores. Receipts and operators' results are only read, by their fields.
"""

from headrace_client.client import AsyncClient, Client, Pipeline
from headrace_client.events import Watch
from headrace_client.ids import IdSequence
from headrace_client.leases import HeldLease
from headrace_projections.projection import Delete, Insert, Projection, Update, Upsert
from headrace_schemas.api_keys import Scope
from headrace_schemas.batches import (
    Batch,
    BatchEnded,
    BatchEnqueued,
    BatchProgressed,
    BatchStatus,
    BatchStopped,
    BatchTask,
    TaskStatus,
)
from headrace_schemas.blocks import (
    Block,
    BlockChange,
    BlockDeleted,
    BlockOperation,
    BlockUnchanged,
    BlockUpdated,
    FieldUpdate,
    Outcome,
)
from headrace_schemas.errors import Code, HeadraceError, OutcomeUnknown, Refused, Unavailable
from headrace_schemas.ids.nouns import Algorithm
from headrace_schemas.ids.sequences import IdRangeGranted, IdSourceSwitched, SequenceNearlyExhausted
from headrace_schemas.leases import (
    Fence,
    Lease,
    LeaseGranted,
    LeaseLapsed,
    LeaseReleased,
    LeaseRenewed,
    LeaseStatus,
)
from headrace_schemas.messages import Event
from headrace_schemas.pages import Page
from headrace_schemas.pressure import PressureLevel, Priority
from headrace_schemas.processes.facts import (
    CustomEventEmitted,
    NodeFailed,
    NodesSkipped,
    NodeStarted,
    NodeSucceeded,
    ProcessEnded,
    ProcessRetried,
    ProcessStarted,
)
from headrace_schemas.processes.nouns import (
    Node,
    NodeStatus,
    Process,
    ProcessEvent,
    ProcessEventType,
    ProcessStatus,
)
from headrace_schemas.tasks.nouns import Task, TaskError
from headrace_schemas.wallets import (
    BatchSettled,
    CreditsFrozen,
    CreditsGranted,
    LedgerEntry,
    Movement,
    Wallet,
)
from headrace_schemas.webhooks import Delivery, DeliveryAttempted, DeliveryStatus
from headrace_schemas.workflows.messages import WorkflowPublished
from headrace_schemas.workflows.nouns import Workflow
from headrace_workers.worker import Worker

__all__ = [
    "Algorithm",
    "AsyncClient",
    "Batch",
    "BatchEnded",
    "BatchEnqueued",
    "BatchProgressed",
    "BatchSettled",
    "BatchStatus",
    "BatchStopped",
    "BatchTask",
    "Block",
    "BlockChange",
    "BlockDeleted",
    "BlockOperation",
    "BlockUnchanged",
    "BlockUpdated",
    "Client",
    "Code",
    "CreditsFrozen",
    "CreditsGranted",
    "CustomEventEmitted",
    "Delete",
    "Delivery",
    "DeliveryAttempted",
    "DeliveryStatus",
    "Event",
    "Fence",
    "FieldUpdate",
    "HeadraceError",
    "HeldLease",
    "IdRangeGranted",
    "IdSequence",
    "IdSourceSwitched",
    "Insert",
    "Lease",
    "LeaseGranted",
    "LeaseLapsed",
    "LeaseReleased",
    "LeaseRenewed",
    "LeaseStatus",
    "LedgerEntry",
    "Movement",
    "Node",
    "NodeFailed",
    "NodeStarted",
    "NodeStatus",
    "NodeSucceeded",
    "NodesSkipped",
    "Outcome",
    "OutcomeUnknown",
    "Page",
    "Pipeline",
    "PressureLevel",
    "Priority",
    "Process",
    "ProcessEnded",
    "ProcessEvent",
    "ProcessEventType",
    "ProcessRetried",
    "ProcessStarted",
    "ProcessStatus",
    "Projection",
    "Refused",
    "Scope",
    "SequenceNearlyExhausted",
    "Task",
    "TaskError",
    "TaskStatus",
    "Unavailable",
    "Update",
    "Upsert",
    "Wallet",
    "Watch",
    "Worker",
    "Workflow",
    "WorkflowPublished",
]
