"""The web console: public files, which read their data from the API with the visitor's key."""

from pathlib import Path

from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.params import FromPath
from litestar.types import ControllerRouterHandler

_STATIC = Path(__file__).parent / "static"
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
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_FILES = {
    f"/{file.relative_to(_STATIC).as_posix()}": file
    for file in _STATIC.rglob("*")
    if file.suffix in _TYPES
}


@get("/", sync_to_thread=True)
def index() -> Response[bytes]:
    return _serve("/index.html")


# Litestar's router for static files would leave the headers out.
@get("/console/{name:path}", sync_to_thread=True)
def static(name: FromPath[str]) -> Response[bytes]:
    return _serve(name)


def _serve(name: str) -> Response[bytes]:
    if (file := _FILES.get(name)) is None:
        raise NotFoundException
    return Response(file.read_bytes(), media_type=_TYPES[file.suffix], headers=_HEADERS)


def routes() -> list[ControllerRouterHandler]:
    return [index, static]
