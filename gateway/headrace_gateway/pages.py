"""What a browser can open with no key: the API's reference, and the console's files."""

from functools import cache
from pathlib import Path

from litestar import Response, Router, get
from litestar.static_files import create_static_files_router
from litestar.types import ControllerRouterHandler

from headrace_gateway import console, openapi
from headrace_gateway.calls import Call
from headrace_schemas import documents

_REFERENCE = Path(__file__).parent / "reference"
_document = cache(openapi.document)


@get("/openapi.json")
async def describe(request: Call) -> Response[bytes]:
    return Response(documents.dump(_document(request.app)), media_type=openapi.JSON)


def routes() -> list[ControllerRouterHandler]:
    reference: Router = create_static_files_router("/docs", [_REFERENCE], html_mode=True)
    return [describe, reference, *console.routes()]
