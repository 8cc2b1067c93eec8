"""The one way in for JSON, whatever carried it."""

import codecs
import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.time import spell_length

T = TypeVar("T")

encode = msgspec.json.Encoder().encode

# msgspec rounds nanoseconds, which can carry a time into the next second.
_NEARLY_A_SECOND = re.compile(rb'(-\d\d[Tt ]\d\d:\d\d:\d\d\.999999)\d+(?=(?:[Zz]|[+-]\d\d:?\d\d)")')
# 1e999 becomes infinity here, so that validation can name its field.
_decode_plain = msgspec.json.Decoder(float_hook=float).decode


class Input(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a caller sends. An unknown field is a mistake."""


class ListedInput(Input, frozen=True, kw_only=True):
    """An input of which one body may list thousands."""

    def __post_init__(self) -> None:
        """Threads switch only in Python code, so this lets others run while a long list is decoded."""


class Message(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the service sends or stores. Readers ignore fields that they do not know."""


READ_ONLY: dict[type, frozenset[str]] = {}  # by input: the fields that only its view has


def view_of(given: type[Input]) -> Callable[[type[T]], type[T]]:
    """Marks the struct that GET returns for an input. PUT accepts it too, and ignores its extra fields."""

    def mark(view: type[T]) -> type[T]:
        READ_ONLY[given] = frozenset(view.__struct_fields__) - set(given.__struct_fields__)  # type: ignore[attr-defined]
        return view

    return mark


def decode(body: bytes, into: type[T], *, ignore_unknown: bool = False) -> T:
    """Decode strictly, except that a BOM is obeyed and a `null` field counts as not given."""
    try:
        if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            body = body.decode("utf-16").encode()
        body = body.removeprefix(codecs.BOM_UTF8)
        if b".999999" in body:
            body = _NEARLY_A_SECOND.sub(rb"\1", body)
        try:
            return msgspec.json.decode(body, type=into)
        except msgspec.ValidationError as error:
            if " of length <= " in str(error):  # which a second, slower reading would only find again
                raise Invalid(_reword(str(error))) from None
            if len(body) > limits.VALUES and sum(map(body.count, (b",", b"[", b"{"))) > limits.VALUES:
                advice = f". A body of over {limits.VALUES} values may have no `null` and no unknown field"
                raise Invalid(_reword(str(error)) + advice) from None
            return convert(_decode_plain(body), into, ignore_unknown=ignore_unknown)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(f"The body is not valid JSON: {error}", code="malformed") from None
    except RecursionError:
        raise Invalid("The JSON is nested too deeply", code="malformed") from None


def convert(value: Any, into: type[T], *, ignore_unknown: bool = False, from_text: bool = False) -> T:
    """Validate plain data. With `from_text`, as for a query string, "5" passes for 5."""
    try:
        shape = _shape(into)  # type: ignore[arg-type]
        return msgspec.convert(_tidy(value, shape, ignore_unknown), into, strict=not from_text, str_keys=True)
    except msgspec.ValidationError as error:
        raise Invalid(_reword(str(error)) + _choices(str(error), shape)) from None
    except UnicodeEncodeError as error:
        raise Invalid(f"{error.object[:100]!r} is not valid Unicode text") from None


@cache
def _shape(into: Any) -> inspect.Type:
    return inspect.type_info(into)


def _tidy(value: Any, shape: inspect.Type, ignore_unknown: bool, path: str = "") -> Any:
    """Drops the fields that count as not given: `null` ones, read-only ones and, if asked, unknown ones."""
    if type(value) in (str, int, float):
        return value
    match shape, value:
        case (inspect.ListType(max_length=int(most)), list()) | (
            inspect.DictType(max_length=int(most)),
            dict(),
        ) if len(value) > most:
            return value  # msgspec refuses it by its length, so there is no need to go through it
        case inspect.ListType(item_type=inspect.StrType()), _:
            return value
        case inspect.Metadata(type=inner), _:
            return _tidy(value, inner, ignore_unknown, path)
        case inspect.UnionType(
            types=(inspect.IntType(), inspect.FloatType(), *_)
        ), bool() | list() | dict() | None:
            # msgspec's own message would not name the dimension.
            raise Invalid(f"`{path.lstrip('.')[:300]}` must be a number or a quantity")
        case inspect.UnionType(types=types), dict() | list():
            return _tidy(value, types[0], ignore_unknown, path)
        case inspect.ListType(item_type=item), list():
            return [_tidy(each, item, ignore_unknown, f"{path}[{index}]") for index, each in enumerate(value)]
        case inspect.DictType(value_type=item), dict():
            return {key: _tidy(each, item, ignore_unknown, f"{path}.{key}") for key, each in value.items()}
        case inspect.StructType(cls=struct, fields=fields), dict():
            ignored = READ_ONLY.get(struct, ())
            known = {field.encode_name: field.type for field in fields}
            return {
                key: _tidy(each, known[key], ignore_unknown, f"{path}.{key}") if key in known else each
                for key, each in value.items()
                if (each is not None if key in known else not ignore_unknown and key not in ignored)
            }
    return value


def _reword(message: str) -> str:
    """msgspec's message, with the field first, and with a rule in words in place of its pattern."""
    placed = re.fullmatch(r"(.*) - at ((?:`key` in )?`\$[\w.\[\]]{0,200}`)", message, re.DOTALL)
    cause, place = placed.groups() if placed else (message, "")
    if "timezone component" in cause:
        cause = "A time needs an offset, as in 2027-01-04T09:00:00Z or 2027-01-04T10:00:00+01:00"
    elif "matching regex '^https" in cause:
        cause = "An origin is a scheme, a host and perhaps a port, as in https://ui.example.org"
    elif "matching regex '^((project" in cause:
        cause = "A subject is `project:NAME`, `peer:NAME` or `peers`"
    elif "matching regex '^([A-Za-z0-9_-]" in cause:
        cause = "A resource is named PEER/RESOURCE, each of letters, digits, `-` and `_`"
    elif "matching regex '^[A-Za-z0-9_-]" in cause:
        cause = "An id is 1 to 128 letters, digits, `-` or `_`"
    elif "matching regex '^[A-Za-z0-9][" in cause:
        what = "A label's name" if place.endswith(("labels`", "where`", "same`")) else "A dimension"
        cause = f"{what} is a letter or digit, and then letters, digits, `_`, `.`, `/` or `-`"
    elif cause.endswith((f"<= {limits.DURATION_S}", f"<= {limits.DURATION_S}.0")):
        cause = f"A length is in seconds, and at most {spell_length(limits.DURATION_S)}"
    elif place.endswith("_s`") and cause.startswith("Expected"):
        cause += ". It is a plain number of seconds, as in 7200"
    cause = cause[:300]
    return f"{place.replace('`$.', '`').replace('`key` in', 'A key of')}: {cause}" if place else cause


def _choices(message: str, shape: inspect.Type) -> str:
    """What may stand in the place of an unknown field or value, to follow msgspec's message."""
    wrong = re.fullmatch(
        r"(?:Invalid enum value|Object contains unknown field `(.*?)`).*?(?: - at `\$([\w.\[\]]*)`)?",
        message,
        re.DOTALL,
    )
    if not wrong:
        return ""
    match _shape_at(shape, re.findall(r"\[[\d.]+\]|\w+", wrong[2] or "")):
        case inspect.EnumType(cls=enum):
            return f". The choices are {', '.join(str(each.value) for each in enum)}"
        case inspect.LiteralType(values=values):
            return f". The choices are {', '.join(map(str, values))}"
        case inspect.StructType(fields=fields) if fields and wrong[1] is not None:
            names = [field.encode_name for field in fields]
            if close := get_close_matches(wrong[1][:100].lower(), names, n=1):
                return f". Did you mean `{close[0]}`?"
            return f". The fields are {', '.join(names)}"
    return ""


def _shape_at(shape: inspect.Type, path: list[str]) -> inspect.Type | None:
    match shape:
        case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, *_)):
            return _shape_at(inner, path)
        case _ if not path:
            return shape
        case inspect.CollectionType(item_type=inner) | inspect.DictType(value_type=inner):
            return _shape_at(inner, path[1:])
        case inspect.StructType(fields=fields):
            return next((_shape_at(f.type, path[1:]) for f in fields if f.encode_name == path[0]), None)
    return None
