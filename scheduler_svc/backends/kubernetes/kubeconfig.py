"""Reads the current context of a kubeconfig file. No error quotes the file, as it holds credentials."""

import base64
import json
import re
import ssl
import tempfile
from pathlib import Path
from typing import Any, TypeVar

import httpx
import msgspec
import yaml
from msgspec import Struct

from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.names import is_loopback

T = TypeVar("T")

_INSTEAD = "give a `token`, a `tokenFile` or a client certificate"
_UNSUPPORTED = {
    "exec": _INSTEAD,
    "auth-provider": _INSTEAD,
    "username": _INSTEAD,
    "as": "give the credentials of that user",
    "proxy-url": "give a `server` that can be reached directly",
    "insecure-skip-tls-verify": "give the `certificate-authority`",
}
_ADVICE = {
    r"^```": "remove the lines with ```",
    r"^ *\t": "use spaces, not tabs",
    r"^\s*/[/*]": "remove the comment",
}


class _Context(Struct):
    cluster: str
    user: str


class _Cluster(Struct, rename="kebab"):
    server: str
    tls_server_name: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""


class _User(Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""


class Kubeconfig:
    def __init__(self, path: str | Path) -> None:
        self._path = Path(path).expanduser().absolute()
        try:
            document = _parse(_read(self._path, "it"))
            if not (current := document.get("current-context")):
                raise ValueError("it has no `current-context`")
            context = _entry(document, "context", current, _Context)
            cluster = _entry(document, "cluster", context.cluster, _Cluster)
            self._user = _entry(document, "user", context.user, _User)
            self.server = _address(cluster.server)
            self.tls_server_name = cluster.tls_server_name
            self.tls = self._trust(cluster)
            if not (self._load_certificate() | bool(self.token())):
                raise ValueError(f"its user has no credentials: {_INSTEAD}")
        except ValueError as error:
            raise Misconfigured(f"The kubeconfig {path} cannot be used: {error}") from None

    def token(self) -> str:
        """A `tokenFile` is read each time, as Kubernetes replaces it. Raises `ValueError`."""
        token = self._user.token
        if self._user.token_file:
            token = _read(self._beside(self._user.token_file), "`tokenFile`").decode("utf-8-sig", "replace")
        if not re.fullmatch(r"[!-~]*", token := token.strip()):
            raise ValueError("its token has a character that no token has")
        return token

    def _trust(self, cluster: _Cluster) -> ssl.SSLContext:
        key = "certificate-authority"
        pem = self._content(key, cluster.certificate_authority, cluster.certificate_authority_data)
        try:
            tls = ssl.create_default_context(cadata=pem.decode("ascii", "ignore") or None)
        except ssl.SSLError:
            raise ValueError(f"`{key}` holds no certificate in PEM form") from None
        # Many clusters' certificates lack the extensions that the strict check asks for.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return tls

    def _load_certificate(self) -> bool:
        """Returns whether the user has one."""
        user = self._user
        certificate = self._content(
            "client-certificate", user.client_certificate, user.client_certificate_data
        )
        key = self._content("client-key", user.client_key, user.client_key_data)
        if not (certificate or key):
            return False
        try:
            if user.client_certificate_data or user.client_key_data:
                # The ssl module reads keys only from files. Nobody else may read this one.
                with tempfile.NamedTemporaryFile() as file:
                    file.write(certificate + b"\n" + key)
                    file.flush()
                    self.tls.load_cert_chain(file.name, password="")
            else:
                key_file = self._beside(user.client_key) if key else None
                self.tls.load_cert_chain(self._beside(user.client_certificate), key_file, password="")
        except (ssl.SSLError, IsADirectoryError):
            raise ValueError(
                "`client-certificate` and `client-key` must be a pair in PEM form, with no password"
            ) from None
        except OSError:
            raise ValueError("an inline certificate needs a temporary folder: give it as a file") from None
        return True

    def _content(self, key: str, file: str, data: str) -> bytes:
        if not data:
            return _read(self._beside(file), f"`{key}`") if file else b""
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise ValueError(f"`{key}-data` is not base64") from None

    def _beside(self, file: str) -> Path:
        return self._path.parent / file


def _read(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {what}: {error.strerror}") from None


def _parse(content: bytes) -> dict[str, Any]:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8") from None
    # Text copied from a web page has no-break spaces. JSON may be indented with tabs, which YAML forbids.
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    text = text.replace("\t", " ") if text.lstrip().startswith("{") else text
    try:
        documents = [each for each in yaml.safe_load_all(text) if each is not None]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" (line {mark.line + 1})" if mark else ""
        advice = next((f": {each}" for sign, each in _ADVICE.items() if re.search(sign, text, re.M)), "")
        raise ValueError(f"it is not valid YAML{where}{advice}") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise ValueError("it must be one map, with `clusters`, `users` and `contexts`")
    return documents[0]


def _entry(document: dict[str, Any], kind: str, name: object, into: type[T]) -> T:
    entries = document.get(f"{kind}s")
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict) and entry.get("name") == name and isinstance(entry.get(kind), dict):
            given = {key: value for key, value in entry[kind].items() if value}
            if key := next((key for key in _UNSUPPORTED if key in given), None):
                raise ValueError(f"`{key}` is not supported: {_UNSUPPORTED[key]}")
            try:
                return msgspec.convert(given, into)
            except msgspec.ValidationError as error:
                raise ValueError(f"its {kind} is not valid: {error}") from None
    raise ValueError(f"`{kind}s` has no {kind} named {str(name)[:100]!r}")


def _address(server: str) -> httpx.URL:
    try:
        url = httpx.URL(server.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    is_safe = url.scheme == "https" or (url.scheme == "http" and is_loopback(url.host))
    if not (is_safe and url.host) or url.userinfo or (url.port or 0) > 65_535:
        raise ValueError("`server` must be a URL such as https://HOST:6443")
    return url
