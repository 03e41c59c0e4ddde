"""The web console: public files, which read their data from the API with the visitor's key."""

from pathlib import Path

from litestar import Router, get
from litestar.response import File
from litestar.static_files import create_static_files_router
from litestar.types import ControllerRouterHandler

_FILES = Path(__file__).parent / "static"
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with no policy to make one, no text becomes markup
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",  # or an upgrade could leave a browser with modules of two releases
}


@get("/")
async def index() -> File:
    return File(_FILES / "index.html", media_type="text/html", content_disposition_type="inline")


def routes() -> list[ControllerRouterHandler]:
    files = create_static_files_router("/console", [_FILES], name="console")
    return [Router("/", route_handlers=[index, files], response_headers=_HEADERS)]
