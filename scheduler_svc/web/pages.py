"""Serving the pages. The files hold no data, so they need no token."""

import asyncio
from hashlib import blake2b
from pathlib import Path
from typing import Any

from litestar import Request, Response, get
from litestar.exceptions import NotFoundException
from litestar.types import ControllerRouterHandler

STATIC = Path(__file__).with_name("static")
VIEWS = ["/", "/book", "/schedulings", "/site", "/docs"]

# Not the system's table, which on some machines calls a script plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


def page_routes() -> list[ControllerRouterHandler]:
    files = {
        f"/static/{path.relative_to(STATIC).as_posix()}": path
        for path in STATIC.rglob("*")
        if path.suffix in _MEDIA_TYPES
    } | dict.fromkeys(VIEWS, STATIC / "index.html")

    @get([*VIEWS, "/static/{name:path}"])
    async def page(request: Request[Any, Any, Any]) -> Response[bytes]:
        if not (path := files.get(request.scope["path"])):
            raise NotFoundException
        content = await asyncio.to_thread(path.read_bytes)
        headers = _HEADERS | {"etag": f'"{blake2b(content, digest_size=12).hexdigest()}"'}
        if request.headers.get("if-none-match") == headers["etag"]:
            return Response(b"", status_code=304, headers=headers)
        return Response(content, media_type=_MEDIA_TYPES[path.suffix], headers=headers)

    return [page]
