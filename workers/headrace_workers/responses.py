"""What an HTTP response means for a task."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from headrace_schemas.limits import DOCUMENT_BYTES
from headrace_schemas.tasks.nouns import TaskError

_EXCERPT_BYTES = 300


def retry_after(response: httpx.Response) -> float:
    """The seconds that `Retry-After` asks for, or 0."""
    value = response.headers.get("Retry-After", "").strip()
    if value.isascii() and value.isdecimal():
        return float(value[:12])
    try:
        return max((parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, TypeError, OverflowError):
        return 0


async def successful_body(response: httpx.Response) -> bytes:
    """The body of a streamed 2xx response. Raises `TaskError`, retryable for 408, 429 and 5xx."""
    if not response.is_success:
        status = response.status_code
        excerpt = (await _read(response, _EXCERPT_BYTES))[:_EXCERPT_BYTES].decode(errors="replace")
        raise TaskError(
            f"the endpoint answered {status} {excerpt}".strip(),
            retryable=status in (408, 429) or response.is_server_error,
            retry_after_seconds=retry_after(response),
        )
    body = await _read(response, DOCUMENT_BYTES)
    if len(body) > DOCUMENT_BYTES:
        raise TaskError(f"the response is over {DOCUMENT_BYTES:,} bytes", retryable=False)
    return body


async def _read(response: httpx.Response, limit: int) -> bytes:
    if response.headers.get("Content-Encoding", "identity").lower() != "identity":
        # Not asked for, and a few bytes of it could inflate to gigabytes.
        message = f"the endpoint answered {response.status_code} with a compressed body"
        raise TaskError(message, retryable=response.is_server_error)
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)
