"""A backup as a file: gzip of JSON lines. A header, the live records, the history, and a checksum of them."""

import codecs
import gzip
import os
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.model.names import Id

FORMAT = 1
LINE_BYTES = 256 * 1024 * 1024


class _Version(Struct, frozen=True, kw_only=True):
    """What every format begins with."""

    scheduler_svc_backup: int


class Header(_Version, frozen=True, kw_only=True):
    scheduler_svc_backup: int = FORMAT
    peer_id: Id
    taken_at: datetime


class Live(Struct, frozen=True, tag="live"):
    table: str
    key: str
    record: Raw


class Past(Struct, frozen=True, tag="past"):
    table: str
    key: str
    project: str
    state: str
    start: int
    end: int
    record: Raw


class End(Struct, frozen=True, tag="end"):
    sha256: str


_line: msgspec.json.Decoder[Live | Past | End] = msgspec.json.Decoder(Live | Past | End)


@contextmanager
def writing(path: Path, header: Header) -> Iterator[Callable[[Live | Past], None]]:
    """The file appears whole when the block ends, or not at all. Only its owner can read it."""
    checksum = sha256()
    try:
        _require_replaceable(path)
        with _replacing(path) as descriptor, open(descriptor, "wb", closefd=False) as plain:  # noqa: SIM117
            with gzip.GzipFile("", "wb", 6, plain) as file:

                def write(item: Header | Live | Past | End) -> None:
                    line = msgspec.json.encode(item)
                    checksum.update(line)
                    file.write(line + b"\n")

                write(header)
                yield write
                write(End(checksum.hexdigest()))
    except OSError as error:
        raise Misconfigured(f"Cannot write {path}: {error.strerror}") from None


def read_header(path: Path) -> Header:
    with closing(_lines(path)) as lines:
        _, first = next(lines, (0, b""))
    try:
        if (found := msgspec.json.decode(first, type=_Version).scheduler_svc_backup) > FORMAT:
            raise Misconfigured(
                f"{path} has format {found}, newer than this version's format {FORMAT}: upgrade scheduler-svc"
            )
        return msgspec.json.decode(first, type=Header)
    except (ValueError, RecursionError):
        raise Misconfigured(f"{path} is not a scheduler-svc backup") from None


def read_body(path: Path) -> Iterator[Live | Past | End]:
    """Nothing in it can be trusted until the iteration has ended."""
    checksum, ended = sha256(), False
    for index, (number, line) in enumerate(_lines(path)):
        if index:
            try:
                item = _line.decode(line)
            except (ValueError, RecursionError):
                raise Misconfigured(f"{path} is damaged or cut short at line {number}") from None
            if ended or (isinstance(item, End) and item.sha256 != checksum.hexdigest()):
                raise Misconfigured(f"{path} is damaged: it does not match its checksum")
            ended = isinstance(item, End)
            yield item
        checksum.update(line)
    if not ended:
        raise Misconfigured(f"{path} is cut short: its last line is missing")


def _lines(path: Path) -> Generator[tuple[int, bytes], None, None]:
    """A file that was unpacked on its way, or saved again by an editor, reads the same."""
    try:
        if path.exists() and not path.is_file():
            raise Misconfigured(f"{path} is not a regular file")
        with path.open("rb") as plain:
            file = gzip.GzipFile(fileobj=plain) if plain.peek(2).startswith(b"\x1f\x8b") else plain
            for number, line in enumerate(iter(lambda: file.readline(LINE_BYTES), b""), 1):
                if content := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, content
    except EOFError:
        raise Misconfigured(f"{path} is cut short") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Misconfigured(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise Misconfigured(f"Cannot read {path}: {error.strerror}") from None


def _require_replaceable(path: Path) -> None:
    """A slip of the hand must not put a backup in the place of the store, or of a device."""
    if path.exists() and (not path.is_file() or path.stat().st_size):
        try:
            read_header(path)
        except Misconfigured as error:
            raise Misconfigured(f"{error}, so it is not replaced") from None


@contextmanager
def _replacing(path: Path) -> Iterator[int]:
    path = path.resolve()
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        yield descriptor
        os.fsync(descriptor)
        os.replace(partial, path)
    finally:
        os.close(descriptor)
        Path(partial).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
