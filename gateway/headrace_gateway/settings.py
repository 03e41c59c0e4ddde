"""The gateway's own settings."""

from typing import Annotated

from msgspec import Meta, Struct

Rate = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1)]
Span = Annotated[float, Meta(gt=0, le=240)]


class GatewaySettings(Struct, frozen=True, kw_only=True):
    """Each field is a `HEADRACE_*` variable."""

    # Not HEADRACE_PORT, which Kubernetes sets for a Service named headrace.
    listen_host: Annotated[str, Meta(description="Address that the gateway listens on")] = (
        "127.0.0.1"
    )
    listen_port: Annotated[
        Annotated[int, Meta(ge=0, le=65_535)] | None,
        Meta(description="Its port; by default the first free one from 8080"),
    ] = None
    tls_cert_file: Annotated[str, Meta(description="PEM certificate chain; turns TLS 1.3 on")] = ""
    tls_key_file: Annotated[str, Meta(description="PEM private key of that certificate")] = ""
    cors_origins: Annotated[str, Meta(description="Origins that browsers may call from")] = ""
    trusted_proxies: Annotated[
        str, Meta(description="Addresses and networks whose `X-Forwarded-For` counts")
    ] = ""
    audit_log: Annotated[str, Meta(description="File of the audit log; `-` is standard output")] = (
        "-"
    )
    redis_url: Annotated[str, Meta(description="Valkey or Redis that shares rate counters")] = ""
    rate_limit_global: Annotated[Rate, Meta(description="Requests a second in all; 0 is off")] = 0
    rate_limit_address: Annotated[Rate, Meta(description="Requests a second an address")] = 1000
    rate_limit_key: Annotated[Rate, Meta(description="Requests a second a key")] = 1000
    rate_limit_costly: Annotated[Rate, Meta(description="Batches and processes a second a key")] = (
        100
    )
    max_in_flight: Annotated[Count, Meta(description="Requests that one gateway holds")] = 2000
    max_streams: Annotated[Count, Meta(description="Event streams that one gateway holds")] = 10_000
    request_seconds: Annotated[Span, Meta(description="Wait for a processor to decide")] = 15
    stall_seconds: Annotated[Span, Meta(description="Wait for a stream's reader to read")] = 15

    def __repr__(self) -> str:
        return f"GatewaySettings(listen_port={self.listen_port!r})"  # a URL may be secret


def listed(setting: str) -> list[str]:
    return setting.replace(",", " ").split()
