"""The settings of logs and health checks."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class MonitoringConfig(Struct, frozen=True, kw_only=True):
    """Each field is a `HEADRACE_*` variable."""

    log_format: Annotated[
        Literal["json", "text"] | None, Meta(description="By default `text` only on a terminal")
    ] = None
    log_level: Annotated[
        Literal["DEBUG", "INFO", "WARNING", "ERROR"], Meta(description="Least level logged")
    ] = "INFO"
    monitor_host: Annotated[
        str, Meta(description="Address of each role's `/healthz`, `/readyz` and `/metrics`")
    ] = "127.0.0.1"
    monitor_port: Annotated[
        Annotated[int, Meta(ge=0, le=65_535)] | None,
        Meta(description="Their port; by default the first free one from 9464"),
    ] = None
