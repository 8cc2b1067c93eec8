"""Serving the pages. The files hold no data, so they need no token."""

import re
from collections.abc import Awaitable, Callable
from hashlib import blake2b
from pathlib import Path
from typing import Any

from litestar import Request, Response, get
from litestar.exceptions import NotFoundException

from scheduler_svc.model.errors import Unavailable
from scheduler_svc.model.login import Login

STATIC = Path(__file__).with_name("static")
VIEWS = ["/", "/book", "/pipelines", "/schedulings", "/site", "/docs"]

# Python's `mimetypes` reads the system's table, which on some machines gives scripts `text/plain`.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_origin = re.compile(r"https?://[A-Za-z0-9.:\[\]-]+").match
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}
_FILES = {
    f"/static/{path.relative_to(STATIC).as_posix()}": path
    for path in STATIC.rglob("*")
    if path.suffix in _MEDIA_TYPES
} | dict.fromkeys(VIEWS, STATIC / "index.html")


# Litestar's static files never answer 304. These files are a few kilobytes, so reading needs no thread.
@get([*VIEWS, "/static/{name:path}"], include_in_schema=False)
async def page(request: Request[Any, Any, Any]) -> Response[bytes]:
    if not (path := _FILES.get(request.scope["path"])):
        raise NotFoundException
    # Litestar overlooks a slash at the end, but a browser would resolve the page's relative links below it.
    asked = request.scope["raw_path"].partition(b"?")[0]
    if (view := request.scope["path"]) in VIEWS[1:] and (slashes := len(asked) - len(asked.rstrip(b"/"))):
        query = request.scope["query_string"].decode("latin-1")
        location = "../" * slashes + view.lstrip("/") + (f"?{query}" if query else "")
        return Response(b"", status_code=308, headers={"location": location}, media_type="text/plain")
    content = path.read_bytes()
    headers = _HEADERS | {"etag": f'"{blake2b(content, digest_size=12).hexdigest()}"'}
    if path.suffix == ".html":
        headers["content-security-policy"] = await _policy(request.scope["state"]["login"])
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(b"", status_code=304, headers=headers)
    return Response(content, media_type=_MEDIA_TYPES[path.suffix], headers=headers)


async def _policy(login: Callable[[], Awaitable[Login]]) -> str:
    """Where people sign in with a provider, the pages may also call it for their tokens."""
    try:
        provider = (await login()).provider
    except Unavailable:
        provider = None
    endpoints = [provider.token_endpoint, provider.revocation_endpoint] if provider else []
    origins = sorted({match[0] for url in endpoints if (match := _origin(url or ""))})
    return _POLICY.replace("connect-src 'self'", " ".join(["connect-src 'self'", *origins]))
