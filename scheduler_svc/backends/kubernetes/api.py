"""A client for Kubernetes' API. Users may read its errors, so they name no address and no credential."""

import asyncio
import re
import ssl
from typing import Any, Generic, TypeVar

import httpx
import msgspec
from msgspec import Struct

from scheduler_svc.backends.enforcement.cluster import Rejected
from scheduler_svc.backends.interface import Down
from scheduler_svc.backends.kubernetes.kubeconfig import Kubeconfig

T = TypeVar("T")
Json = dict[str, Any]

TIMEOUT_S = 5
PER_PAGE = 500
AT_ONCE = 16
MANAGER = "scheduler-svc"

_UNTRUSTED = "Kubernetes' certificate does not match the kubeconfig's `certificate-authority` or `server`"


class _Position(Struct):
    next: str = msgspec.field(default="", name="continue")


class _Page(Struct, Generic[T]):
    metadata: _Position
    items: list[T] | None = None


class _Status(Struct):
    message: str


class Api:
    """Calls raise `Down`, and writes also `Rejected`."""

    def __init__(self, config: Kubeconfig) -> None:
        self._config = config
        self._at_once = asyncio.Semaphore(AT_ONCE)
        self.http = httpx.AsyncClient(
            base_url=config.server, verify=config.tls, timeout=TIMEOUT_S, trust_env=False
        )

    async def aclose(self) -> None:
        await self.http.aclose()

    async def get(self, path: str, into: type[T], **query: Any) -> T | None:
        response = await self._call("GET", path, query)
        if response.status_code == httpx.codes.NOT_FOUND:
            return None
        if response.status_code == httpx.codes.FORBIDDEN:
            raise Down(f"Kubernetes does not let the service read {path}: its role lacks that")
        return _read(response, into)

    async def all(self, path: str, into: type[T], *, paged: bool = True, **query: Any) -> list[T]:
        """A list that grows with the bookings is not `paged`, or the number of calls would grow too."""
        found: list[T] = []
        query |= {"limit": PER_PAGE} if paged else {}
        while page := await self.get(path, _Page[into], **query):  # type: ignore[valid-type]
            found += page.items or ()
            if not page.metadata.next:
                return found
            query["continue"] = page.metadata.next
        raise Down(f"Kubernetes does not know {path}")

    async def apply(self, path: str, manifest: Json) -> Json:
        """Create it or set these fields, whoever has set them since."""
        query = {"fieldManager": MANAGER, "force": True}
        response = await self._call("PATCH", path, query, manifest, "application/apply-patch+yaml")
        return _read(_accepted(response), Json)

    async def patch(self, path: str, changes: Json) -> None:
        """Change it if it exists. None removes a key."""
        query = {"fieldManager": MANAGER}
        _done(await self._call("PATCH", path, query, changes, "application/merge-patch+json"))

    async def delete(self, path: str, **options: Any) -> None:
        """It may be gone already, or have been replaced by one that does not meet the `preconditions`."""
        response = await self._call("DELETE", path, {}, options)
        if response.status_code != httpx.codes.CONFLICT:
            _done(response)

    async def _call(
        self, method: str, path: str, query: Json, body: Json | None = None, form: str = "application/json"
    ) -> httpx.Response:
        try:
            token = self._config.token()
        except ValueError as error:
            raise Down(f"The service's kubeconfig cannot be used: {error}") from None
        headers = {"Content-Type": form} | ({"Authorization": f"Bearer {token}"} if token else {})
        name = {"sni_hostname": self._config.tls_server_name} if self._config.tls_server_name else {}
        try:
            async with self._at_once:
                response = await self.http.request(
                    method, path, params=query, json=body, headers=headers, extensions=name
                )
        except httpx.TimeoutException:
            raise Down("Kubernetes does not answer in time") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            # Only the kind of error, as its text may quote the request.
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Down(_UNTRUSTED) from None
            tls = re.search(r"\[SSL: (\w+)\]", str(error))
            raise Down(f"Kubernetes does not answer ({tls[1] if tls else type(error).__name__})") from None
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise Down("Kubernetes does not accept the service's credentials")
        return response


def _accepted(response: httpx.Response) -> httpx.Response:
    """Raises `Rejected` if Kubernetes itself has refused the write."""
    if response.status_code not in (400, 403, 404, 422):
        return response
    try:
        raise Rejected(msgspec.json.decode(response.content, type=_Status).message)
    except msgspec.DecodeError:  # it comes from a proxy
        return response


def _done(response: httpx.Response) -> None:
    if response.status_code != httpx.codes.NOT_FOUND:
        _read(_accepted(response), msgspec.Raw)


def _read(response: httpx.Response, into: type[T]) -> T:
    if not response.is_success:
        raise Down(f"Kubernetes answers with status {response.status_code}")
    try:
        return msgspec.json.decode(response.content, type=into)
    except msgspec.DecodeError:
        raise Down("What answers at the kubeconfig's `server` is not Kubernetes") from None
