"""Reads NATS credentials and certificates. No error quotes a file's content."""

import json
import re
import secrets
import ssl
from pathlib import Path
from typing import Any

import nkeys  # type: ignore[import-untyped]
from nats.aio.client import RawCredentials

from scheduler_svc.model.errors import Misconfigured

LARGEST_BYTES = 1024 * 1024
_SEED = re.compile(r"S[A-Z2-7]{20,}")
_PUBLIC_KEY = re.compile(r"U[A-Z2-7]{55}")
_JWT = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]+")


def login(path: str) -> dict[str, Any]:
    """The client's options for a .creds file, an nkey seed, or one line of USER:PASSWORD."""
    what = f"the NATS credentials {path}"
    lines = _lines(path, what)
    seeds, jwts = (list(filter(form.fullmatch, lines)) for form in (_SEED, _JWT))
    if len(seeds) > 1 or len(jwts) > 1:
        raise Misconfigured(f"{what} are those of several users: keep one")
    if seeds and not _is_user_seed(seeds[0]):
        raise Misconfigured(f"the seed in {what} is damaged, or is not a user's, which begins with SU")
    if seeds and jwts:
        text = f"-----BEGIN NATS USER JWT-----\n{jwts[0]}\n-----BEGIN USER NKEY SEED-----\n{seeds[0]}\n"
        return {"user_credentials": RawCredentials(text)}
    if jwts or any("USER JWT" in line for line in lines):
        raise Misconfigured(f"{what} need both a JWT and a seed, each whole on one line")
    if seeds:
        return {"nkeys_seed_str": seeds[0]}
    user, _, password = (part.strip() for part in "".join(lines).partition(":"))
    if len(lines) == 1 and user and password:
        return {"user": user, "password": password}
    raise Misconfigured(f"{what} must be a .creds file, an nkey seed (SU...), or one line of USER:PASSWORD")


def trusting(path: str) -> ssl.SSLContext:
    """TLS that accepts only servers whose certificate this CA has signed."""
    what = f"the NATS CA {path}"
    pem = "\n".join(line for line in _lines(path, what) if line.isascii())
    try:
        # With no data at all, the context would trust the system's CAs.
        return ssl.create_default_context(cadata=pem + "\n")
    except (ssl.SSLError, ValueError):
        raise Misconfigured(f"{what} holds no whole certificate in PEM form") from None


def tls(ca: str | None, cert: str | None, key: str | None) -> ssl.SSLContext:
    """TLS that trusts this CA or else the system's, and that shows a client certificate if there is one."""
    context = trusting(ca) if ca else ssl.create_default_context()
    if key and not cert:
        raise Misconfigured("nats_key needs nats_cert")
    if cert:
        files = Path(cert).expanduser(), Path(key or cert).expanduser()
        try:
            context.load_cert_chain(*files, password="")  # without one, OpenSSL would ask on the terminal
        except ssl.SSLError:
            detail = "must be a certificate and its own key, in PEM form and without a password"
            raise Misconfigured(f"nats_cert and nats_key {detail}") from None
        except OSError as error:
            raise Misconfigured(f"cannot read nats_cert or nats_key: {error.strerror}") from None
    return context


def new_seed() -> str:
    return str(nkeys.encode_seed(secrets.token_bytes(32), nkeys.PREFIX_BYTE_USER).decode())


def public_key(path: str) -> str:
    """The public key in a file, or that of the seed in it."""
    for line in _lines(path, f"the key {path}"):
        if _PUBLIC_KEY.fullmatch(line):
            return line
        if _SEED.fullmatch(line) and _is_user_seed(line):
            return str(nkeys.from_seed(line.encode()).public_key.decode())
    raise Misconfigured(f"{path} holds neither a user's public nkey (U...) nor a seed (SU...)")


def _is_user_seed(seed: str) -> bool:
    """Encode the seed again to check its kind and checksum, which the library does not check."""
    try:
        _, raw = nkeys.decode_seed(seed.encode())
        return bool(nkeys.encode_seed(raw, nkeys.PREFIX_BYTE_USER) == seed.encode())
    except nkeys.NkeysError:
        return False


def _lines(path: str, what: str) -> list[str]:
    """Without blank lines, comments, or space at either end."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(LARGEST_BYTES)
        text = content.decode(json.detect_encoding(content))
    except OSError as error:
        # A secret may have been given in place of its file.
        named = what if "/" in path or not (":" in path or _SEED.fullmatch(path)) else what.removesuffix(path)
        raise Misconfigured(f"cannot read {named.strip()}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Misconfigured(f"cannot read {what}: it is not UTF-8 text") from None
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
