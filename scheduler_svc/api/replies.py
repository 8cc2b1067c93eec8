"""What a handler returns or raises, as an HTTP status, headers and body."""

from scheduler_svc.api.endpoint import Document, Put
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Problem

JSON = "application/json"
PROBLEM = "application/problem+json"

Reply = tuple[int, list[tuple[bytes, bytes]], bytes]


def reply_to(value: object) -> Reply:
    if value is None:
        return 204, [], b""
    if isinstance(value, Put):
        return _reply(201 if value.created else 200, JSON, encode(value.value))
    if not isinstance(value, Document):
        return _reply(200, JSON, encode(value))
    charset = (
        "; charset=utf-8" if value.media_type.startswith("text/") and ";" not in value.media_type else ""
    )
    reply = _reply(200, value.media_type + charset, value.content)
    if value.filename:
        reply[1].append((b"content-disposition", f'inline; filename="{value.filename}"'.encode()))
    return reply


def refusal(problem: Problem) -> Reply:
    reply = _reply(problem.status, PROBLEM, encode(problem.document()))
    if problem.status in (429, 503):
        reply[1].append((b"retry-after", b"1"))
    if problem.status == 401:
        reply[1].append((b"www-authenticate", b"Bearer"))
    return reply


def _reply(status: int, media_type: str, body: bytes) -> Reply:
    headers = [
        (b"content-type", media_type.encode()),
        (b"content-length", b"%d" % len(body)),
        (b"x-content-type-options", b"nosniff"),
    ]
    return status, headers, body
