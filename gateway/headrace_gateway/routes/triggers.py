"""Workflow triggers. Each path has a secret of its own, and needs no API key."""

import hmac
import uuid
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

from litestar import Response, Router, get, post
from litestar.params import FromPath, PathParameter
from msgspec.structs import asdict

from headrace_client.client import AsyncClient
from headrace_gateway.callers import Caller
from headrace_gateway.calls import Call, Cursor, Fresh, Limit
from headrace_gateway.errors import unauthorized
from headrace_gateway.policy import WRITE, Policy
from headrace_gateway.routes.workflows import as_workflow
from headrace_schemas.errors import Refused, Unavailable
from headrace_schemas.pages import Page
from headrace_schemas.pressure import Priority
from headrace_schemas.processes.nouns import Process, ProcessHandle
from headrace_schemas.protocol import new_command_id
from headrace_schemas.workflows.nouns import Trigger

_POLICY = Policy(None, adds_tasks=True)
_HOOK: dict[str, Any] = {
    "policy": _POLICY,
    "schemes": ["trigger", "trigger_in_url"],
    "idempotent": True,
    "status_code": 202,
    "replies": {200: Process, 202: ProcessHandle},
    "fails": [409, 504],
}
_ANY: Any = Any

HookPath = Annotated[str, PathParameter(description="The trigger's path; it may hold slashes")]


class TriggerAccess(Trigger, frozen=True, kw_only=True):
    """A trigger, its address on any gateway, and the secret to send there."""

    url: str
    secret: str


@get("/triggers", policy=WRITE)
async def list_triggers(
    request: Call, limit: Limit = 100, cursor: Cursor = None, consistency: Fresh = "strong"
) -> Page[TriggerAccess]:
    """The triggers in service, with their secrets."""
    hr = as_workflow(request)
    page = await hr.workflows.triggers(limit=limit, cursor=cursor, consistency=consistency)
    items = [
        TriggerAccess(
            **asdict(trigger),
            url=quote(f"/hooks/{hr.workspace}/{trigger.path}"),
            secret=hr.keys.trigger_secret(trigger.path),
        )
        for trigger in page.items
    ]
    return Page(items, page.next_cursor, page.position)


@post("/{workspace:str}/{path:path}", bodies={"application/json": Any}, **_HOOK)
async def trigger_with_body(
    request: Call, workspace: FromPath[str], path: HookPath
) -> Response[Any]:
    """Starts the trigger's workflow with the JSON body as its input.

    A trigger that waits answers 200 with the ended process, or 202 if its time is up first.
    """
    hr, trigger = await _admit(request, workspace, path)
    body = await request.parsed(_ANY) if await request.body() else None
    return await _start(request, hr, trigger, body)


@get("/{workspace:str}/{path:path}", **_HOOK)
async def trigger_with_query(
    request: Call, workspace: FromPath[str], path: HookPath
) -> Response[Any]:
    """Starts the trigger's workflow with the query as its input. A repeated name gives a list."""
    hr, trigger = await _admit(request, workspace, path)
    query = {
        name: values if len(values) > 1 else values[0]
        for name, values in request.query_params.dict().items()
        if name != "secret"
    }
    return await _start(request, hr, trigger, query)


async def _admit(call: Call, workspace: str, path: str) -> tuple[AsyncClient, Trigger]:
    """The secret follows from the address, so a stranger costs no query and learns nothing."""
    gate, visit, path = call.gate, call.visit, path.strip("/")
    await gate.enter(visit, _POLICY)
    hr = gate.hr.using(workspace=workspace, traceparent=visit.traceparent)
    given = visit.header(b"x-trigger-secret") or call.query_params.get("secret", "")
    if not hmac.compare_digest(given.encode(), hr.keys.trigger_secret(path).encode()):
        raise unauthorized("send this trigger's secret in X-Trigger-Secret, or as ?secret=")
    payer = f"trigger:{workspace}/{path}"
    visit.caller = Caller(payer, workspace, [], [], Priority.NORMAL, False, 0)
    await gate.charge(visit, _POLICY, visit.caller)
    place = call.method, payer
    known = gate.triggers.get(place)
    try:
        gate.triggers[place] = known = await hr.workflows.trigger(path, method=call.method)
    except Unavailable:
        if known is None:  # else writes go on while PostgreSQL is down
            raise
    except Refused:
        gate.triggers.pop(place, None)
        raise
    return hr, known


async def _start(call: Call, hr: AsyncClient, trigger: Trigger, input: Any) -> Response[Any]:
    key = call.idempotency_key or new_command_id()
    # The senders of two triggers may well choose the same key.
    process_id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{trigger.method} {trigger.path} {key}"))
    handle = await hr.processes.start(
        trigger.workflow,
        input=input,
        process_id=process_id,
        meta={"trigger": trigger.name},
        idempotency_key=key,
    )
    if trigger.wait:
        with suppress(Unavailable):  # it has started, so this must not read as "nothing happened"
            ended = await hr.processes.wait(process_id, timeout_seconds=trigger.wait_seconds)
            return Response(ended, status_code=200)
    return Response(handle, status_code=202)


ROUTER = Router("/", route_handlers=[list_triggers], tags=["workflows"])
HOOKS = Router("/hooks", route_handlers=[trigger_with_body, trigger_with_query], tags=["triggers"])
