"""Reads YAML, TOML and JSON files, named in a command or uploaded, in any common encoding."""

import codecs
import json
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any

from scheduler_svc.model.errors import Invalid

STDIN = "-"

_BOMS = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_TRUTHS = {"yes": True, "on": True, "no": False, "off": False}
_SURROGATE = re.compile("[\ud800-\udfff]")


class Format(StrEnum):
    YAML = "YAML"
    TOML = "TOML"
    JSON = "JSON"


_SUFFIXES = {".yaml": Format.YAML, ".yml": Format.YAML, ".toml": Format.TOML, ".json": Format.JSON}


@contextmanager
def errors_in(place: object) -> Iterator[None]:
    """Prefix the message of an `Invalid` with the file or key where it arose."""
    try:
        yield
    except Invalid as problem:
        where = "Standard input" if str(place) == STDIN else place
        placed = Invalid(f"{where}: {problem.detail}", code=problem.code)
        placed.__notes__ = getattr(problem, "__notes__", [])
        raise placed from None


def read_document(path: Path, form: Format | None = None, *, may_be_empty: bool = False) -> dict[str, Any]:
    """A file's top-level map. YAML's values all come as text, for the structs to interpret."""
    document = _parsed(_read_text(path), form or _SUFFIXES.get(path.suffix.lower()))
    if document is None and may_be_empty:
        return {}
    if not isinstance(document, dict):
        raise Invalid("It is empty" if document is None else "It must be a map of keys to values")
    return document


def read_documents(path: Path) -> list[dict[str, Any]]:
    return parse_documents(_read_text(path), path.suffix)


def parse_documents(text: str, suffix: str) -> list[dict[str, Any]]:
    """The maps of a file that may have several between `---` lines, as Kubernetes manifests do."""
    found = _parsed(text, _SUFFIXES.get(suffix.lower()), several=True)
    documents: list[Any] = found if isinstance(found, list) else [found]
    if not found or not all(isinstance(each, dict) for each in documents):
        raise Invalid("It must be a map of keys to values" if found else "It is empty")
    return documents


def read_truth(value: object) -> object:
    """Turn yes, no, on and off into booleans. Other values are left for `convert`."""
    return _TRUTHS.get(str(value).lower(), value)


def _parsed(text: str, form: Format | None, *, several: bool = False) -> object:
    if text.lstrip().startswith("```"):
        raise Invalid("It begins with a Markdown fence: remove the lines with ```", code="malformed")
    form = form or (Format.JSON if text.lstrip().startswith(("{", "//", "/*")) else Format.YAML)
    try:
        document = _parse(text, form, several) if text.strip() else None
        if "\\u" in text.lower():
            document = _whole_characters(document)
    except ValueError as error:
        raise Invalid(f"It is not valid {form}: {error}", code="malformed") from None
    except RecursionError:
        raise Invalid("It is nested too deeply", code="malformed") from None
    return document


def _read_text(path: Path) -> str:
    try:
        return to_text(sys.stdin.buffer.read() if str(path) == STDIN else path.read_bytes())
    except OSError as error:
        raise Invalid(f"Cannot read it: {error.strerror}") from None


def to_text(content: bytes) -> str:
    try:
        text = content.decode(_BOMS.get(content[:2], "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"Line {line} is not UTF-8: save the file as UTF-8", code="malformed") from None
    # Text copied from a web page has no-break spaces, which YAML would take as part of a key.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")


def _parse(text: str, form: Format, several: bool) -> object:
    if form is Format.TOML:
        return tomllib.loads(text)
    if form is Format.JSON:
        return _parse_json(text)
    from scheduler_svc.importers.plain_yaml import parse_yaml, parse_yaml_documents

    return parse_yaml_documents(text) if several else parse_yaml(text)


def _parse_json(text: str) -> object:
    """The parser says only what it expected, so the two habits that JSON forbids are named here."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        before, rest = text[: error.pos].rstrip(), text[error.pos :]
        if rest.startswith(("//", "/*", "#")):
            raise ValueError(f"line {error.lineno} has a comment: remove it") from None
        if before.endswith(",") and rest.startswith(("}", "]")):
            line = before.count("\n") + 1
            raise ValueError(f"line {line} has a trailing comma: remove it") from None
        raise


def _whole_characters(value: object) -> object:
    """Join escaped surrogate pairs, which YAML leaves apart, and refuse a lone surrogate."""
    match value:
        case str() if _SURROGATE.search(value):
            try:
                return value.encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeDecodeError:
                raise ValueError(f"the text {value[:100]!r} has half of a surrogate pair") from None
        case list():
            return [_whole_characters(item) for item in value]
        case dict():
            return {_whole_characters(key): _whole_characters(item) for key, item in value.items()}
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if key in merged:
            raise ValueError(f"the key {key!r} is repeated")
        merged[key] = value
    return merged
