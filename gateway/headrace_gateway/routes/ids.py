"""Identifiers."""

from collections.abc import Awaitable
from typing import Annotated, Any

from litestar import Response, Router, get, post
from litestar.params import JSONBody
from msgspec import Meta

from headrace_client.ids.sequence import MAX_GENERATE
from headrace_gateway.calls import Body, Call, Cursor, Fresh, Limit, enter_workspace
from headrace_gateway.gate import Gate
from headrace_gateway.policy import OPERATOR, READ, WRITE
from headrace_gateway.visits import Visit, parse, read_body
from headrace_schemas.errors import invalid
from headrace_schemas.ids.nouns import Algorithm, GeneratedIds, SequenceUsage, WorkerId
from headrace_schemas.pages import Page

GENERATE = "/generate"
_POLICY = WRITE._replace(outlasts_kafka=True, body_bytes=4096)


class IdRequest(Body, frozen=True, kw_only=True):
    """`name` is another word for `biz_tag`. One of them is required."""

    group: str
    biz_tag: str | None = None
    name: str | None = None
    count: Annotated[int, Meta(ge=1, le=MAX_GENERATE)] = 1
    algorithm: Algorithm = Algorithm.SEGMENT
    allow_uuid: bool = False


@post(GENERATE, policy=_POLICY, status_code=200, idempotent=False, replies={200: GeneratedIds})
async def generate_ids(request: Call, data: JSONBody[IdRequest]) -> Response[bytes]:
    """Identifiers as strings, each issued once.

    Where segments fail, Snowflakes stand in; with `allow_uuid`, UUIDv7s stand in for those.
    """
    body = await _generate(request.gate, request.caller.workspace, data)
    return Response(body, media_type="application/json")


async def shortcut(gate: Gate, visit: Visit, receive: Any) -> bytes:
    await gate.admit(visit, _POLICY, visit.headers.get(b"x-api-key"))
    data = parse(await read_body(receive, _POLICY.body_bytes), IdRequest)
    return await _generate(gate, enter_workspace(visit, data).workspace, data)


def _generate(gate: Gate, workspace: str, data: IdRequest) -> Awaitable[bytes]:
    tag = data.name if data.biz_tag is None else data.biz_tag
    if tag is None or data.name not in (None, tag):
        raise invalid("name the sequence with `group` and one `biz_tag`")
    name = workspace, data.group, tag
    return gate.serving.generate(name, data.algorithm, data.count, data.allow_uuid)


@get("/sequences", policy=READ)
async def list_sequences(
    request: Call, limit: Limit = 100, cursor: Cursor = None, consistency: Fresh = "strong"
) -> Page[SequenceUsage]:
    """Sequences by name, with how much of their range is used."""
    return await request.hr.ids.sequences(limit=limit, cursor=cursor, consistency=consistency)


@get("/admin/worker-ids", policy=OPERATOR)
async def list_worker_ids(
    request: Call, limit: Limit = 256, cursor: Cursor = None, consistency: Fresh = "strong"
) -> Page[WorkerId]:
    """The Snowflake worker ids that are held. All workspaces share them."""
    return await request.hr.ids.workers(limit=limit, cursor=cursor, consistency=consistency)


ROUTER = Router(
    "/", route_handlers=[generate_ids, list_sequences, list_worker_ids], tags=["identifiers"]
)
