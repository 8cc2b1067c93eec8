"""HTTP with retries. Each POST carries one idempotency key through all its attempts, so none acts twice."""

import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from uuid import uuid4

import httpx
import msgspec

from scheduler_svc.client.errors import TRY_AGAIN, Unreachable, read_problem, unexpected
from scheduler_svc.client.logins import StoredLogin
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Identity
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Forbidden, Invalid, NotFound, TooMany
from scheduler_svc.model.names import is_loopback, require_id
from scheduler_svc.model.page import Page

T = TypeVar("T")

ME, LOGIN = "/v1/me", "/v1/login"

_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 30
_CONNECT_TIMEOUT_S = 5


class Connection:
    def __init__(
        self,
        url: str,
        token: str | None,
        timeout_s: float,
        retries: int,
        sleep: Callable[[float], None],
        project: str | None = None,
    ) -> None:
        """With a `token` of None, it uses the stored sign-in to this address, if there is one."""
        base = _read_url(url)
        if token and not (token.isascii() and token.isprintable()):
            raise Invalid("The token has characters that no token has: copy it again")
        self.url = str(base.copy_with(userinfo=b"")).rstrip("/")
        self.stored = StoredLogin(self.url)
        sign_in = self.stored.read() if token is None else None
        self.signed_in = bool(sign_in)
        self.project = require_id(project, "project") if project else sign_in.project if sign_in else None
        self._project_is_honoured = bool(sign_in)  # a peer that offers sign-in knows `X-Project`
        self._timeout_s = timeout_s
        self._retries = retries
        self.sleep = sleep
        self._http = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_TIMEOUT_S)),
            # A proxy from the environment cannot reach this machine's loopback.
            mounts={f"all://{base.netloc.decode()}": None} if is_loopback(base.host) else None,
            # Loading the certificates takes longer than a call, and plain HTTP has no use for them.
            verify=base.scheme == "https",
        )

    def with_token(self, token: str) -> "Connection":
        return Connection(self.url, token, self._timeout_s, self._retries, self.sleep, self.project)

    def use_sign_in(self) -> None:
        self.signed_in = self._project_is_honoured = True

    def close(self) -> None:
        self._http.close()

    def call(
        self,
        method: str,
        path: str,
        into: type[T],
        body: object = None,
        query: Mapping[str, Any] = {},
        if_match: str | None = None,
    ) -> T:
        return read_reply(self.send(method, path, body, query, if_match=if_match), into)

    def items(self, path: str, into: type[Page[T]], query: Mapping[str, Any] = {}) -> Iterator[T]:
        query = {**query, "limit": limits.PAGE}
        while True:
            page = self.call("GET", path, into, query=query)
            yield from page.items
            if not page.next:
                return
            query = {**query, "cursor": page.next}

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, Any] = {},
        once_within_s: float | None = None,
        if_match: str | None = None,
    ) -> httpx.Response:
        """With `once_within_s`, make one attempt with that timeout, for a caller that retries by itself."""
        headers = {"Idempotency-Key": uuid4().hex} if method == "POST" else {}
        if self.project and path != LOGIN:
            headers["X-Project"] = self.project
            if not self._project_is_honoured and path != ME:
                self._require_project()
        if if_match is not None:
            headers["If-Match"] = if_match
        if body is not None:
            headers["Content-Type"] = "application/json"
        request = self._http.build_request(
            method,
            path,
            content=None if body is None else encode(body),
            params={name: value for name, value in query.items() if value is not None},
            headers=headers,
            timeout=once_within_s or self._http.timeout,
        )
        response, may_have_acted = self._send_with_retries(request, 0 if once_within_s else self._retries)
        if response.is_success:
            return response
        problem = read_problem(response)
        if method == "DELETE" and may_have_acted and problem.code == NotFound.code:
            return response
        raise problem

    def _require_project(self) -> None:
        """An older peer ignores the header, and would act for another project."""
        if (actual := self.call("GET", ME, Identity).project) != self.project:
            raise Forbidden(f"{self.url} is too old to choose among projects, and knows you as {actual}")
        self._project_is_honoured = True

    def _send_with_retries(self, request: httpx.Request, retries: int) -> tuple[httpx.Response, bool]:
        """The last reply, and whether an attempt before it may have taken effect."""
        attempt, may_have_acted = 0, False
        while True:
            pause_s = min(_FIRST_PAUSE_S * 2**attempt, _LONGEST_PAUSE_S) * random.uniform(0.5, 1)
            if self.signed_in and not request.url.path.endswith(LOGIN):
                request.headers["Authorization"] = f"Bearer {self.stored.access_token()}"
            try:
                response = self._http.send(request)
            except httpx.RequestError as error:
                cause = str(error).rstrip(".") or type(error).__name__
                if attempt == 0 and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                    raise Unreachable(
                        f"Cannot reach {self.url} ({cause}). Start a peer with `scheduler-svc serve` "
                        "or `scheduler-svc demo`, or set SCHEDULER_URL to one that runs."
                    ) from None
                if attempt >= retries:
                    raise Unreachable(
                        f"{self.url} stopped answering ({cause}). "
                        f"{request.method} {request.url.path} may or may not have taken effect."
                    ) from None
                may_have_acted = True
            else:
                pause_s = max(pause_s, _retry_after_s(response))
                spent = attempt >= retries or pause_s > _LONGEST_PAUSE_S
                if response.status_code not in TRY_AGAIN or spent:
                    return response, may_have_acted
                may_have_acted |= response.status_code != TooMany.status
            self.sleep(pause_s)
            attempt += 1


def read_reply(response: httpx.Response, into: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=into)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise unexpected(response, str(error)) from None


def _read_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    raise Invalid(f"The service's URL must look like http://127.0.0.1:8700: got {text!r}")


def _retry_after_s(response: httpx.Response) -> float:
    text: str = response.headers.get("Retry-After", "0")
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return parsedate_to_datetime(text).timestamp() - time.time()
    return 0
