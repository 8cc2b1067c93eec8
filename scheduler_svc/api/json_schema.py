"""JSON Schemas of structs: what msgspec generates, adjusted to what the codec really accepts."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import inspect

from scheduler_svc.model.codec import READ_ONLY, Message
from scheduler_svc.model.quantities import Quantity

Json = dict[str, Any]

NULL = {"type": "null"}

# In Python, `$` also matches before a last newline, so our patterns end with this look-ahead. It is removed
# from schemas, because JSON Schema does not need it and some tools cannot read it.
_LOOK_AHEAD = r"(?!\n)"

# Generators of clients take a field with a default as always present, so empty defaults are left out.
_LEFT_OUT: list[tuple[str, Any]] = [("required", []), ("default", []), ("default", {}), ("default", None)]

_IGNORED = {"readOnly": True, "description": "Ignored, so that what GET gives can be PUT back."}

# msgspec makes named schemas only for structs and enums, so `Quantity` and `Amount` are made here.
_QUANTITY = msgspec.json.schema(Quantity) | {
    "description": 'A number, or a quantity such as "32Gi" or "250m". It is rounded up to a millicore or a '
    'byte. Under 1 MB of memory or storage is refused if written with `m`, `u` or `n`, as in "4000m", and '
    'gets a warning if it has no unit. So does `cpu` or `gpu` with a unit of size, as in "250M".'
}

_NUMBER = msgspec.json.schema(int | float)
_AMOUNT = {"type": "number", "description": "Cores, bytes or a count. It may need 64 bits."}


# The shape of `model.errors.Problem.document()`.
class Problem(Message, frozen=True):
    """An RFC 9457 problem. `code` is stable, `detail` is for people, and further fields may give facts."""

    title: str
    status: int
    code: str
    detail: str


class Components:
    """The schemas of some types, and the named ones under `place` to which they refer."""

    def __init__(self, place: str, *, read: Iterable[Any], written: Iterable[Any] = ()) -> None:
        """`read` are the types that the service decodes, and `written` those that it only sends."""
        self._place = place
        decoded, sent = list(read), list(written)
        structs = _structs([*decoded, *sent])
        types = [*decoded, *sent, *structs]
        schemas, named = msgspec.json.schema_components(types, ref_template="{name}")
        self._schemas = {each: self._clean(schema) for each, schema in zip(types, schemas, strict=True)}
        self._named = {_name(name): self._clean(schema) for name, schema in named.items()}
        self._named |= {"Quantity": dict(_QUANTITY), "Amount": dict(_AMOUNT)}
        for name, schema in self._named.items():
            schema["title"] = name
            if "enum" in schema and all(isinstance(value, str) for value in schema["enum"]):
                schema["type"] = "string"
        for struct, shape in structs.items():
            _mark_times(self.definition(struct), shape)
            _mark_number_keys(self.definition(struct), shape)
        for struct in _structs(decoded):
            _allow_nulls(self.definition(struct))
            for name in sorted(READ_ONLY.get(struct, ())):
                self.definition(struct)["properties"][name] = dict(_IGNORED)

    def schema(self, of: Any) -> Json:
        """The schema of a type. For a struct, that is a reference to its definition."""
        return self._schemas[of]  # type: ignore[no-any-return]

    def definition(self, struct: Any) -> Json:
        return self._named[self.schema(struct)["$ref"].removeprefix(self._place)]  # type: ignore[no-any-return]

    def used_by(self, document: Json) -> Json:
        """The named schemas that a document needs, directly or not."""
        used: Json = {}
        pending = [document]
        while pending:
            for reference in _references(pending.pop()):
                name = reference.removeprefix(self._place)
                if name in self._named and name not in used:
                    used[name] = self._named[name]
                    pending.append(used[name])
        return dict(sorted(used.items()))

    def _clean(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return [self._clean(each) for each in schema]
        if not isinstance(schema, dict):
            return schema
        cleaned = {key: self._clean(value) for key, value in schema.items() if (key, value) not in _LEFT_OUT}
        if isinstance(name := cleaned.get("$ref"), str):
            cleaned["$ref"] = self._place + _name(name)
        if isinstance(pattern := cleaned.get("pattern"), str):
            cleaned["pattern"] = pattern.removesuffix(_LOOK_AHEAD)
        options = cleaned.get("anyOf", [])
        if all(option in options for option in _QUANTITY["anyOf"]):
            others = [option for option in cleaned.pop("anyOf") if option not in _QUANTITY["anyOf"]]
            reference = {"$ref": self._place + "Quantity"}
            cleaned |= {"anyOf": [reference, *others]} if others else reference
        elif options == _NUMBER["anyOf"]:
            del cleaned["anyOf"]
            cleaned["$ref"] = self._place + "Amount"
        return cleaned


def without_null(schema: Json) -> Json:
    """A field's schema for a place that has no null, such as a query."""
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    options = [option for option in schema.get("anyOf", [{}]) if option != NULL]
    return (options[0] if len(options) == 1 else {"anyOf": options}) | rest


def _name(generated: str) -> str:
    """`Page_PeerView_` becomes `PeerViewPage`."""
    words = re.findall(r"[A-Za-z0-9]+", generated)
    if generated.endswith("_"):
        words.append(words.pop(0))
    return "".join("String" if word == "str" else word[0].upper() + word[1:] for word in words)


def _structs(types: list[Any]) -> dict[Any, inspect.StructType]:
    found: dict[Any, inspect.StructType] = {}
    pending = list(inspect.multi_type_info(types))
    while pending:
        match shape := pending.pop():
            case inspect.StructType(cls=struct, fields=fields) if struct not in found:
                found[struct] = shape
                pending += [field.type for field in fields]
            case inspect.UnionType(types=options):
                pending += options
            case (
                inspect.Metadata(type=inner)
                | inspect.CollectionType(item_type=inner)
                | inspect.DictType(value_type=inner)
            ):
                pending.append(inner)
    return found


def _mark_times(definition: Json, shape: inspect.StructType) -> None:
    """msgspec names the format only where it enforces an offset. Times in replies always have one."""
    for field in shape.fields:
        options = field.type.types if isinstance(field.type, inspect.UnionType) else [field.type]
        if any(isinstance(option, inspect.DateTimeType) for option in options):
            schema = definition["properties"][field.encode_name]
            for option in schema.get("anyOf", [schema]):
                if option.get("type") == "string":
                    option["format"] = "date-time"


def _mark_number_keys(definition: Json, shape: inspect.StructType) -> None:
    """JSON has only text for keys, and msgspec does not say when that text must be a number."""
    for field in shape.fields:
        if isinstance(field.type, inspect.DictType) and isinstance(field.type.key_type, inspect.IntType):
            definition["properties"][field.encode_name]["propertyNames"] = {"pattern": "^(0|[1-9][0-9]*)$"}


def _allow_nulls(definition: Json) -> None:
    """The codec reads a null field as not given."""
    properties = definition["properties"]
    for name, schema in properties.items():
        if name not in definition.get("required", ()) and NULL not in schema.get("anyOf", ()):
            notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
            properties[name] = {"anyOf": [*schema.get("anyOf", [schema]), NULL], **notes}


def _references(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if "$ref" in value:
            yield value["$ref"]
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _references(each)
