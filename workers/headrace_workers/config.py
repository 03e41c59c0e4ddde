"""The settings that only workers read."""

from typing import Annotated

from msgspec import Meta, Struct


class WorkerConfig(Struct, frozen=True, kw_only=True):
    """Each field is a `HEADRACE_*` variable."""

    allow_addresses: Annotated[
        str,
        Meta(description="Private networks that webhooks and `http` nodes may reach, by commas"),
    ] = ""
    internal_secret: Annotated[
        str, Meta(description="Sent to HTTP handlers as `X-Internal-Secret`")
    ] = ""

    def __repr__(self) -> str:
        return f"WorkerConfig(allow_addresses={self.allow_addresses!r})"
