"""What `import headrace` offers."""

from headrace_client.client import AsyncClient, Client, Pipeline
from headrace_client.events import Watch
from headrace_projections.projection import Delete, Insert, Projection, Update, Upsert
from headrace_schemas.errors import Code, HeadraceError, OutcomeUnknown, Refused, Unavailable
from headrace_schemas.messages import Event
from headrace_schemas.pages import Page
from headrace_schemas.settings import Kind, Source

__all__ = [
    "AsyncClient",
    "Client",
    "Code",
    "Delete",
    "Event",
    "HeadraceError",
    "Insert",
    "Kind",
    "OutcomeUnknown",
    "Page",
    "Pipeline",
    "Projection",
    "Refused",
    "Source",
    "Unavailable",
    "Update",
    "Upsert",
    "Watch",
]
