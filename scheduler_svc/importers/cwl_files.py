"""Loads CWL documents with cwl-utils, from this machine's files or from one text. Nothing is fetched."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urlsplit
from urllib.request import url2pathname

from cwl_utils.parser import LoadingOptions, load_document_by_yaml
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from schema_salad.exceptions import SchemaSaladException
from schema_salad.fetcher import DefaultFetcher
from schema_salad.utils import yaml_no_ts

from scheduler_svc.importers.documents import errors_in, to_text
from scheduler_svc.importers.draft import open_choice
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid

VERSIONS = ("v1.0", "v1.1", "v1.2")

_SURROGATES = re.compile(r"\\\\|(?:\\u[dD][89a-fA-F][0-9a-fA-F]{2})+")
# All that cwl-utils says of a list of requirements with a bad entry.
_NO_ENTRY_FITS = re.compile(r"Expected a <class 'NoneType'> but got (list|CommentedSeq)")
_BAD_ENTRY = "an entry has an unknown class or field, or a value of the wrong type"
_BOOKED = {
    "ResourceRequirement": {
        f"{kind}{end}" for kind in ("cores", "ram", "tmpdir", "outdir") for end in ("Min", "Max")
    },
    "ToolTimeLimit": {"timelimit"},
    "TimeLimit": {"timelimit"},
    "CUDARequirement": {
        "cudaVersionMin",
        "cudaComputeCapability",
        "cudaDeviceCountMin",
        "cudaDeviceCountMax",
    },
}

Process = Any  # cwl-utils has a class of its own for each kind of process in each version


class _Source(DefaultFetcher):
    """Every `run`, `$import` and `$include` is read through this. It has no HTTP session."""

    def __init__(self) -> None:
        super().__init__({}, None)

    def read(self, url: str) -> str:
        raise NotImplementedError

    def fetch_text(self, url: str, content_types: list[str] | None = None) -> str:
        return _SURROGATES.sub(_whole_characters, self.read(url))

    def check_exists(self, url: str) -> bool:
        """Data files need not be here for planning, and a missing document is named when it is read."""
        return True


class LocalFiles(_Source):
    def read(self, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme != "file" or parts.netloc:
            raise Invalid(f"It refers to {url}, and nothing is fetched: save that file, and name the copy")
        path = Path(url2pathname(parts.path))
        try:
            if not path.is_file():
                raise Invalid(f"There is no file {path}")
            if path.stat().st_size > limits.BODY_BYTES:
                raise Invalid(f"{path} is larger than {limits.BODY_BYTES} bytes")
            with errors_in(path):
                return to_text(path.read_bytes())
        except OSError as error:
            raise Invalid(f"Cannot read {path}: {error.strerror}") from None


class OneText(_Source):
    """An upload, which may refer only to itself."""

    def __init__(self, url: str, text: str) -> None:
        super().__init__()
        self._url = url
        self._text = text

    def read(self, url: str) -> str:
        if urldefrag(url).url != self._url:
            other = url.removeprefix("file:///")[:300]
            advice = "Pack the workflow into one file with `cwltool --pack`, and upload that"
            raise Invalid(f"It refers to {other}, and no other file is read. {advice}")
        return self._text


class Documents:
    """Each file is loaded once, however many steps run it."""

    def __init__(self, source: _Source) -> None:
        self._fetcher = source
        self._loaded: dict[str, Process | list[Process]] = {}

    def process(self, uri: str) -> Process:
        """In a packed file, the fragment chooses the process. The default is `main`."""
        file, fragment = urldefrag(uri)
        if file not in self._loaded:
            self._loaded[file] = self._load(file)
        loaded = self._loaded[file]
        if not isinstance(loaded, list):
            return loaded
        packed = {urldefrag(each.id).fragment: each for each in loaded}
        if len(loaded) == 1 and not fragment:
            return loaded[0]
        if (wanted := fragment or "main") not in packed:
            detail = f"{_file_name(file)} has no #{wanted}. Choose one as FILE#ID: {', '.join(packed)}"
            raise open_choice(detail, "name", packed)
        return packed[wanted]

    def job(self, path: Path) -> Mapping[str, Any]:
        """The values of a job file, with their YAML types."""
        uri = path.resolve().as_uri()
        with _explained(path.name):
            values = yaml_no_ts().load(self._fetcher.fetch_text(uri))
        if not isinstance(values, Mapping | None):
            raise Invalid(f"{path.name} must be a map of inputs to their values")
        return values or {}

    def _load(self, uri: str) -> Process | list[Process]:
        name = _file_name(uri)
        with _explained(name):
            document = yaml_no_ts().load(self._fetcher.fetch_text(uri))
            if not isinstance(document, Mapping) or "cwlVersion" not in document:
                raise Invalid(f"{name} has no `cwlVersion`, so it is not CWL")
            if document["cwlVersion"] not in VERSIONS:
                raise Invalid(f"{name} is CWL {document['cwlVersion']}. Only {', '.join(VERSIONS)} are read")
            if _size(document, {}) > limits.VALUES:
                raise Invalid(f"With its aliases written out, {name} has over {limits.VALUES} values")
            options = LoadingOptions(
                fetcher=self._fetcher, fileuri=uri, no_link_check=True, namespaces=document.get("$namespaces")
            )
            try:
                return load_document_by_yaml(document, uri, options, load_all=True)
            except SchemaSaladException:
                # cwl-utils loses the cause of a fault within `$graph`, but gives it for the process alone.
                for process in document.get("$graph", ()):
                    process["cwlVersion"] = document["cwlVersion"]
                    load_document_by_yaml(process, uri, options)
                raise


def typed_value(name: str, text: str) -> object:
    """A value from the command line, read as in a job file."""
    with _explained(f"--param {name}"):
        return yaml_no_ts().load(text)


def by_class(entries: Sequence[Any] | None) -> dict[str, Mapping[str, Any]]:
    """cwl-utils gives objects for the classes that it knows, and maps for other hints."""
    found: dict[str, Mapping[str, Any]] = {}
    for each in entries or ():
        if isinstance(each, Mapping):
            found[short_name(str(each.get("class")))] = each
        elif hasattr(each, "attrs"):
            found[type(each).__name__] = {key: getattr(each, key, None) for key in each.attrs}
    return found


def misspelt_hints(hints: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """CWL lets any hint pass, so a slip of the pen would otherwise book less than was meant."""
    for name, fields in hints.items():
        if name in _BOOKED:
            known = {"class", *_BOOKED[name]}
            yield from (f"{name}.{key}" for key in fields if key not in known and ":" not in str(key))
        elif get_close_matches(name.lower(), [each.lower() for each in _BOOKED], cutoff=0.9):
            yield name


def short_name(uri: str) -> str:
    """`align` for `file:///wf.cwl#main/align`, and `Loop` for `cwltool:Loop`."""
    return re.split(r"[#/]", uri)[-1].removeprefix("cwltool:")


def _size(value: object, sizes: dict[int, int]) -> int:
    """Count the values that cwl-utils would visit. An alias is the same object at each of its places."""
    if not isinstance(value, Mapping | list):
        return 1
    if id(value) not in sizes:
        parts = value.values() if isinstance(value, Mapping) else value
        sizes[id(value)] = 1 + sum(_size(part, sizes) for part in parts)
    return sizes[id(value)]


def _whole_characters(escapes: re.Match[str]) -> str:
    """JSON escapes an emoji as two halves, which the YAML parser would leave apart."""
    if "u" not in escapes[0]:  # an escaped backslash
        return escapes[0]
    return bytes.fromhex(escapes[0].replace("\\u", "")).decode("utf-16-be", "replace")


def _file_name(uri: str) -> str:
    return Path(url2pathname(urlsplit(uri).path)).name


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Invalid(f"{name} is not valid YAML{line}: {error.problem}", code="malformed") from None
    except RecursionError:
        raise Invalid(f"{name} is nested too deeply, or imports itself", code="malformed") from None
    # cwl-utils lets the built-in errors out where a field has a shape that it does not expect.
    except (SchemaSaladException, YAMLError, TypeError, KeyError, AttributeError, ValueError) as error:
        problem = Invalid(f"{name} is not valid CWL:", code="malformed")
        problem.__notes__ = _NO_ENTRY_FITS.sub(_BAD_ENTRY, str(error)).splitlines()[:20]
        raise problem from None
