"""A client for Nomad's HTTP API.

Nomad's error texts may quote a job's secrets, so they are shown to admins only and are never logged.
"""

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import httpx
import msgspec

from scheduler_svc.backends import interface
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.runtime import NomadState
from scheduler_svc.settings import Settings

T = TypeVar("T")
Json = dict[str, Any]

TIMEOUT_S = 5
PER_PAGE = 1_000
AT_ONCE = 8

_NO_LEADER = re.compile(r"no cluster leader|leadership|not the leader|no path to region|no servers", re.I)
_INVALID = re.compile(r"\d+ errors? occurred:")


class Down(interface.Down):
    """`state` is the word for it in the replies about provisioners and environments."""

    def __init__(self, state: NomadState, detail: str) -> None:
        super().__init__(detail)
        self.state = state


class Rejected(Exception):
    """Nomad works, and refuses this request. An `invalid` one would be refused again."""

    def __init__(self, text: str, *, invalid: bool) -> None:
        super().__init__("Nomad refused the request")
        self.text = " ".join(_INVALID.sub("", text).replace("\t* ", " ").split())[:500]
        self.invalid = invalid


class Nomad:
    def __init__(self, settings: Settings, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self._namespace = settings.nomad_namespace or "default"
        self._token = (settings.nomad_token or "").lstrip("\ufeff").strip()
        if not re.fullmatch(r"[!-~]*", self._token):
            raise Misconfigured("`nomad_token` has a character that no token has")
        self._http = httpx.AsyncClient(
            base_url=_address(settings.nomad or ""),
            headers={"X-Nomad-Token": self._token} if self._token else {},
            verify=_trust(settings),
            timeout=TIMEOUT_S,
            transport=transport,
            trust_env=False,
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def get(self, path: str, into: type[T], **query: Any) -> T:
        return _read(await self._call("GET", path, query), into)

    async def pages(self, path: str, into: type[list[T]], **query: Any) -> list[T]:
        """Before 1.10.2, Nomad can lead its pages in a circle. The list is then asked for in one piece."""
        found: list[T] = []
        tokens: set[str] = set()
        page: Json = {"per_page": PER_PAGE}
        while True:
            response = await self._call("GET", path, query | page)
            found += _read(response, into)
            if not (token := response.headers.get("X-Nomad-NextToken")):
                return found
            if token in tokens:
                return await self.get(path, into, **query)
            tokens.add(token)
            page["next_token"] = token

    async def create(self, job: Json) -> None:
        """Register a job, unless there is one with its id."""
        try:
            await self._call("POST", "/v1/jobs", {}, self._body(job) | {"EnforceIndex": True})
        except Rejected as rejection:
            if "job already exists" not in rejection.text:
                raise

    async def register(self, job: Json) -> None:
        await self._call("POST", "/v1/jobs", {}, self._body(job))

    async def stop(self, job_id: str, *, purge: bool = False) -> None:
        await self._call("DELETE", f"/v1/job/{job_id}", {"purge": purge})

    async def parse(self, hcl: str) -> Json:
        return _read(await self._call("POST", "/v1/jobs/parse", {}, {"JobHCL": hcl}), dict[str, Any])

    async def validate(self, job: Json) -> None:
        reply = _read(await self._call("POST", "/v1/validate/job", {}, self._body(job)), dict[str, Any])
        if reply.get("Error"):
            raise Rejected(str(reply["Error"]), invalid=True)

    def _body(self, job: Json) -> Json:
        return {"Job": job | {"Namespace": self._namespace}}

    async def _call(self, method: str, path: str, query: Json, body: Json | None = None) -> httpx.Response:
        try:
            response = await self._http.request(
                method, path, params={"namespace": self._namespace, **query}, json=body
            )
        except (httpx.HTTPError, ssl.SSLError) as error:
            # Report only the kind of error, as its text may quote the request.
            tls = re.search(r"\[SSL: (\w+)\]", str(error))
            cause = tls[1] if tls else type(error).__name__
            raise Down(NomadState.UNREACHABLE, f"Nomad is unreachable: {cause}") from None
        if response.is_success:
            return response
        status = response.status_code
        text = response.text.replace(self._token, "***") if self._token else response.text
        invalid = status == 400 or bool(_INVALID.search(text))
        # ACLs can forbid one job, as for a volume that it mounts, and allow the next.
        if status in (403, 413) and method != "GET":
            raise Rejected(f"{status} {response.reason_phrase}: {text}", invalid=False)
        if status in (401, 403):
            raise Down(NomadState.FORBIDDEN, f"Nomad's ACLs do not allow {method} {path}")
        if not invalid and _NO_LEADER.search(text):
            raise Down(NomadState.NO_LEADER, "Nomad has no leader")
        if method == "GET" or status not in (400, 500):
            raise Down(NomadState.UNREACHABLE, f"Nomad answered {method} {path} with {status}")
        raise Rejected(text, invalid=invalid)


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[object]]) -> None:
    """Run `work` on a few items at a time. After a failure, start no more, wait for the rest, and raise."""
    rest = iter(items)
    failures: list[Exception] = []

    async def lane() -> None:
        try:
            for item in rest:
                if not failures:
                    await work(item)
        except Exception as error:
            failures.append(error)

    await asyncio.gather(*(lane() for _ in range(AT_ONCE)))
    if failures:
        raise failures[0]


def _read(response: httpx.Response, into: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=into)
    except msgspec.DecodeError:
        raise Down(NomadState.UNREACHABLE, f"The reply to {response.url.path} is not Nomad's") from None


def _address(text: str) -> httpx.URL:
    """The URL may hold a password, so no error quotes it."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise Misconfigured("`nomad` must be a URL such as http://127.0.0.1:4646")
    return url


def _trust(settings: Settings) -> ssl.SSLContext:
    if settings.nomad_key and not settings.nomad_cert:
        raise Misconfigured("`nomad_key` needs `nomad_cert`")
    if (settings.nomad_ca or settings.nomad_cert) and _address(settings.nomad or "").scheme != "https":
        raise Misconfigured("`nomad_ca` and `nomad_cert` need an https:// URL in `nomad`")
    reading = "`nomad_ca`"
    try:
        context = ssl.create_default_context(cafile=settings.nomad_ca or None)
        if settings.nomad_cert:
            reading = "`nomad_cert` with `nomad_key`"
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.nomad_cert, settings.nomad_key or None, password="")
    except OSError as error:
        raise Misconfigured(f"Cannot load {reading}: {error.strerror}") from None
    return context
