"""Addresses, and sending to them with Apprise.

Apprise blocks, and takes a second to load. So it is imported on first use, and runs on threads that nothing
joins. Its errors may quote the address, which is a secret, so they are passed on only through `redacted`.
"""

import asyncio
import logging
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid

if TYPE_CHECKING:
    from apprise import NotifyBase

T = TypeVar("T")

LONGEST_URL = 4096
_SCHEME = re.compile(r"([a-z][a-z0-9]{1,23})://", re.I)
_WITHOUT_MENTIONS = ("mailto", "json", "form", "xml")
_MENTION = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#])")
_complaints: ContextVar[list[str]] = ContextVar("complaints")  # what Apprise has logged on this thread


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _complaints.get([]).append(record.getMessage())


@cache
def _divert_logs() -> None:
    """From now on, the libraries that see addresses write to no log."""
    for name, handler in (("apprise", _Listener()), ("urllib3", logging.NullHandler())):
        logger = logging.getLogger(name)
        logger.propagate = False
        logger.setLevel(logging.WARNING)
        logger.addHandler(handler)


def scheme_of(url: str) -> str:
    return match[1].lower() if (match := _SCHEME.match(url)) else ""


async def read_address(url: str) -> str:
    """Raises `Invalid` unless Apprise can use it. Nothing is sent."""
    url = url.strip()
    if len(url) > LONGEST_URL:
        raise Invalid(f"`url` is longer than {LONGEST_URL:,} characters")
    if not scheme_of(url):
        raise Invalid(
            "`url` must begin with the scheme of a service, such as mailtos://, slack:// or jsons://"
        )
    if not url.isprintable() or re.search(r"[\s,]\s*\w+://", url):
        raise Invalid("`url` must be one address, on one line")
    await asyncio.wrap_future(_on_thread(lambda: _service(url)))
    return url


def send(url: str, title: str, body: str) -> Future[str | None]:
    """The result is why it failed, or None once the receiver has taken it."""
    if not scheme_of(url).startswith(_WITHOUT_MENTIONS):
        body = _MENTION.sub("\\g<0>\u200b", body)  # or a title such as "@everyone" would call the whole chat

    def notify() -> str | None:
        try:
            if _service(url).notify(body=body, title=title, body_format="text"):
                return None
        except Invalid as error:
            return error.detail
        except Exception as error:
            return f"Apprise failed with {type(error).__name__}"
        return _cause(url) or "The receiver did not take the message"

    return _on_thread(notify)


def redacted(text: str, url: str) -> str:
    """Mask each word that has a part of the address in it. The scheme and the options' names may show."""
    values = re.sub(r"[?&]\w+=", " ", url.partition("://")[2])
    secrets = set(re.findall(r"[^\W_]+", f"{values} {unquote(values)}".lower()))

    def is_secret(part: str) -> bool:
        return part in secrets or any(
            min(len(part), len(each)) > 3 and (part in each or each in part) for each in secrets
        )

    words = ("***" if any(map(is_secret, re.findall(r"[^\W_]+", w.lower()))) else w for w in text.split())
    return " ".join(words)[: limits.TEXT]


def _cause(url: str) -> str:
    return redacted(" ".join(_complaints.get()[:1]), url)


def _service(url: str) -> "NotifyBase":
    from apprise import Apprise, AppriseAsset
    from apprise.manager_plugins import NotificationManager

    scheme, asset = scheme_of(url), AppriseAsset(app_id="scheduler-svc", app_desc="scheduler-svc")
    try:
        service = Apprise.instantiate(url, asset, suppress_exceptions=False)
    except Exception as error:
        raise Invalid(f"`url` is no usable {scheme}:// address: {redacted(str(error), url)}") from None
    if service is None:
        if scheme in ("http", "https"):
            webhook = scheme.replace("http", "json")
            raise Invalid(
                f"`url` is of no service that Apprise knows. For a webhook, begin it with {webhook}://"
            )
        if scheme not in NotificationManager():  # type: ignore[no-untyped-call]
            raise Invalid(f"`url`: Apprise knows no service {scheme}://")
        raise Invalid(
            f"`url` is no usable {scheme}:// address: its host, port or token is missing or malformed"
        )
    if service.port is not None and not 0 < service.port < 65_536:
        raise Invalid("`url` has a port that is not from 1 to 65535")
    if cause := _cause(url):  # Apprise only logs that it drops a bad recipient or option
        raise Invalid(f"`url` is no usable {scheme}:// address: {cause}")
    return service


def _on_thread(work: Callable[[], T]) -> Future[T]:
    """A pool's threads are joined at exit, so a receiver that hangs would hold up the shutdown."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        _complaints.set([])
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    _divert_logs()
    threading.Thread(target=run, name="apprise", daemon=True).start()
    return future
