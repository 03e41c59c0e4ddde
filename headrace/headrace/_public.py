"""What `import headrace` offers."""

from headrace_client.client import AsyncClient, Client, Pipeline
from headrace_client.events import Watch
from headrace_client.ids import IdSequence
from headrace_client.leases import HeldLease
from headrace_projections.projection import Delete, Insert, Projection, Update, Upsert
from headrace_schemas.api_keys import ApiKey, Scope
from headrace_schemas.batches import Batch, BatchAccepted, BatchStatus, BatchTask, TaskStatus
from headrace_schemas.blocks import (
    Block,
    BlockChange,
    BlockDeleted,
    BlockOperation,
    BlockUnchanged,
    BlockUpdated,
    BlockWrite,
    FieldUpdate,
    Outcome,
)
from headrace_schemas.errors import Code, HeadraceError, OutcomeUnknown, Refused, Unavailable
from headrace_schemas.ids.nouns import Algorithm, Id
from headrace_schemas.ids.sequences import IdRangeGranted, SequenceNearlyExhausted
from headrace_schemas.leases import (
    Fence,
    Lease,
    LeaseGranted,
    LeaseLapsed,
    LeaseReleased,
    LeaseStatus,
)
from headrace_schemas.messages import Event
from headrace_schemas.pages import Page
from headrace_schemas.pressure import Pressure, PressureLevel, Priority
from headrace_schemas.processes.facts import (
    CustomEventEmitted,
    NodeFailed,
    NodeStarted,
    NodeSucceeded,
    ProcessEnded,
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
from headrace_schemas.settings import Kind, Source
from headrace_schemas.tasks.nouns import Task, TaskError
from headrace_schemas.wallets import (
    BatchSettled,
    CreditsFrozen,
    CreditsGranted,
    LedgerEntry,
    Movement,
    Wallet,
)
from headrace_schemas.webhooks import Delivery, DeliveryStatus
from headrace_schemas.workflows.nouns import Workflow
from headrace_workers.worker import Worker

__all__ = [
    "Algorithm",
    "ApiKey",
    "AsyncClient",
    "Batch",
    "BatchAccepted",
    "BatchSettled",
    "BatchStatus",
    "BatchTask",
    "Block",
    "BlockChange",
    "BlockDeleted",
    "BlockOperation",
    "BlockUnchanged",
    "BlockUpdated",
    "BlockWrite",
    "Client",
    "Code",
    "CreditsFrozen",
    "CreditsGranted",
    "CustomEventEmitted",
    "Delete",
    "Delivery",
    "DeliveryStatus",
    "Event",
    "Fence",
    "FieldUpdate",
    "HeadraceError",
    "HeldLease",
    "Id",
    "IdRangeGranted",
    "IdSequence",
    "Insert",
    "Kind",
    "Lease",
    "LeaseGranted",
    "LeaseLapsed",
    "LeaseReleased",
    "LeaseStatus",
    "LedgerEntry",
    "Movement",
    "Node",
    "NodeFailed",
    "NodeStarted",
    "NodeStatus",
    "NodeSucceeded",
    "Outcome",
    "OutcomeUnknown",
    "Page",
    "Pipeline",
    "Pressure",
    "PressureLevel",
    "Priority",
    "Process",
    "ProcessEnded",
    "ProcessEvent",
    "ProcessEventType",
    "ProcessStarted",
    "ProcessStatus",
    "Projection",
    "Refused",
    "Scope",
    "SequenceNearlyExhausted",
    "Source",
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
]
