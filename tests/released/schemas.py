"""What would break a program that was written against the released OpenAPI, AsyncAPI or JSON schemas.

Documents are compared by what they allow, so `anyOf`, `oneOf` and a list of types are all the same,
and the names of components do not count.
"""

import re
from enum import Flag, auto
from functools import cache
from random import Random

from hypothesis import find
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

METHODS = ("get", "put", "post", "patch", "delete")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class Use(Flag):
    """What released code does with a message. Peers do both."""

    SENDS = auto()
    READS = auto()
    BOTH = SENDS | READS


def openapi_breaks(released, today):
    pair = Pair(released, today)
    for path, methods in released["paths"].items():
        for method in (each for each in METHODS if each in methods):
            route = f"{method.upper()} {path}"
            if method in today["paths"].get(path, {}):
                yield from _operation_breaks(pair, path, method, route)
            else:
                yield f"{route} is gone"


def _operation_breaks(pair, path, method, route):
    then, now = pair.released["paths"][path][method], pair.today["paths"][path][method]
    # Generated clients name their methods by the first, and their modules by the second.
    for name in ("operationId", "tags"):
        if then.get(name) != now.get(name):
            yield f"{route}: {name} was {then.get(name)}, and is {now.get(name)}"
    if _needs_token(pair.released, then) != _needs_token(pair.today, now):
        yield f"{route}: the need for a token has changed"

    parameters = _parameters(pair.released, path, method), _parameters(pair.today, path, method)
    yield from pair.breaks(*parameters, Use.SENDS, f"{route} parameters")

    old_body, new_body = pair.resolve(then.get("requestBody", {}), now.get("requestBody", {}))
    if new_body.get("required") and not old_body.get("required"):
        yield f"{route}: the body is newly required"
    yield from _content_breaks(pair, old_body, new_body, Use.SENDS, f"{route} body")

    for status, response in then["responses"].items():
        if status not in now["responses"]:
            yield f"{route}: status {status} is gone"
            continue
        old, new = pair.resolve(response, now["responses"][status])
        for header in set(old.get("headers", {})) - set(new.get("headers", {})):
            yield f"{route} {status}: header {header} is gone"
        yield from _content_breaks(pair, old, new, Use.READS, f"{route} {status}")


def _needs_token(document, operation):
    return any(operation.get("security", document.get("security", [])))


def _parameters(document, path, method):
    """As the schema of one object. An absent parameter is how a caller says null."""
    item = document["paths"][path]
    listed = [
        _resolve(document, each) for each in item.get("parameters", []) + item[method].get("parameters", [])
    ]
    named = {f"{each['in']}:{each['name']}": each for each in listed}
    return {
        "type": "object",
        "properties": {name: {"anyOf": [each["schema"], {"type": "null"}]} for name, each in named.items()},
        "required": [name for name, each in named.items() if each.get("required")],
    }


def _content_breaks(pair, then, now, use, place):
    for media_type, content in then.get("content", {}).items():
        if media_type in now.get("content", {}):
            schemas = content.get("schema", {}), now["content"][media_type].get("schema", {})
            yield from pair.breaks(*schemas, use, place)
        else:
            yield f"{place}: {media_type} is gone"


def asyncapi_breaks(released, today):
    pair = Pair(released, today)
    for name, then in released["operations"].items():
        now = today["operations"].get(name, {})
        if any(then.get(part) != now.get(part) for part in ("action", "channel", "reply")):
            yield f"operation {name} is gone or changed"
    for name, then in released["channels"].items():
        now = today["channels"].get(name)
        if not now or now["address"] != then["address"]:
            yield f"subject {then['address'] or name} is gone"
            continue
        for title, message in then["messages"].items():
            if title in now["messages"]:
                old, new = pair.resolve(message, now["messages"][title])
                yield from pair.breaks(old["payload"], new["payload"], _use_of(name), f"{name} {title}")
            else:
                yield f"{name}: message {title} is gone"


def _use_of(channel):
    if channel.startswith("api_"):
        return Use.READS if channel.endswith("_reply") else Use.SENDS
    return Use.READS if channel == "event" else Use.BOTH


def schema_breaks(released, today, use):
    return Pair(released, today).breaks(released, today, use, released["title"])


class Pair:
    """A released document and today's, in which the `$ref`s of two schemas are looked up."""

    def __init__(self, released, today):
        self.released = released
        self.today = today
        self._compared = set()

    def resolve(self, then, now):
        return _resolve(self.released, then), _resolve(self.today, now)

    def breaks(self, then, now, use, place):
        old, new = _alternatives(self.released, then), _alternatives(self.today, now)
        if Use.READS in use:
            for kind in new:
                if not _of_type(old, kind):
                    yield f"{place} may newly be {kind}"
        for kind, schema in old.items():
            if successor := _of_type(new, kind):
                yield from self._alternative_breaks(schema, successor, use, place)
            elif Use.SENDS in use:
                yield f"{place} may no longer be {kind}"

    def _alternative_breaks(self, then, now, use, place):
        if name := then.get("component"):
            # A component may contain itself. What is written in place is compared each time.
            key = name, then["type"], now.get("component"), use
            if "component" in now and key in self._compared:
                return
            self._compared.add(key)
            place = name
        if then.get("format") != now.get("format"):
            yield f"{place} has another format"
        yield from _enum_breaks(then.get("enum"), now.get("enum"), use, place)
        if Use.SENDS in use:
            yield from _narrowings(then, now, place)
        yield from self._field_breaks(then, now, use, place)
        for part in ("items", "additionalProperties", "propertyNames"):
            if isinstance(then.get(part), dict) and now.get(part) is not False:
                yield from self.breaks(then[part], now.get(part, {}), use, f"{place}[]")
        positions = then.get("prefixItems", []), now.get("prefixItems", [])
        if len(positions[0]) != len(positions[1]):
            yield f"{place} has another length"
        for index, items in enumerate(zip(*positions, strict=False)):
            yield from self.breaks(*items, use, f"{place}[{index}]")

    def _field_breaks(self, then, now, use, place):
        was_required, is_required = set(then.get("required", [])), set(now.get("required", []))
        if Use.SENDS in use:
            yield from (f"{place}.{name} is newly required" for name in is_required - was_required)
        if Use.READS in use:
            yield from (f"{place}.{name} is no longer always there" for name in was_required - is_required)
        for name, old in then.get("properties", {}).items():
            if (new := now.get("properties", {}).get(name)) is None:
                yield f"{place}.{name} is gone"
                continue
            # Generators differ in whether they spell out an empty default.
            if Use.SENDS in use and _default(old) != _default(new):
                yield f"{place}.{name} has another default"
            yield from self.breaks(old, new, use, f"{place}.{name}")


def _default(schema):
    return schema.get("default", schema.get("x-default")) or None


def _enum_breaks(then, now, use, place):
    if then and now:
        yield from (f"{place} has lost the value {value}" for value in then if value not in now)
    if then and Use.READS in use:
        yield from (f"{place} has the new value {value}" for value in now or ["*"] if value not in then)
    if now and not then and Use.SENDS in use:
        yield f"{place} is newly an enum"


def _narrowings(then, now, place):
    narrower = [name for name in LOWER_BOUNDS if name in now and (name not in then or now[name] > then[name])]
    narrower += [
        name for name in UPPER_BOUNDS if name in now and (name not in then or now[name] < then[name])
    ]
    if "pattern" in now and not _takes_all_of(now["pattern"], then.get("pattern")):
        narrower.append("pattern")
    if now.get("additionalProperties") is False and then.get("additionalProperties") is not False:
        narrower.append("additionalProperties")
    return [f"{place} has a narrower {name}" for name in narrower]


@cache
def _takes_all_of(pattern, former):
    """Whether a seeded search finds no text that only the former pattern takes."""
    if former is None or pattern == former:
        return pattern == former
    try:
        find(
            st.from_regex(former, fullmatch=True), lambda text: not re.search(pattern, text), random=Random(0)
        )
    except NoSuchExample:
        return True
    return False


def _of_type(alternatives, kind):
    """The alternative that takes values of this type."""
    number = kind == "integer" and alternatives.get("number")
    return alternatives.get(kind) or number or alternatives.get("anything")


def _alternatives(document, schema):
    """What a schema allows, by JSON type. One that came by a `$ref` has that name as its `component`."""
    if not isinstance(schema, dict):
        return {"anything": {"type": "anything"}}
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        found = _alternatives(document, _resolve(document, schema))
        return {kind: each | {"component": name} for kind, each in found.items()}
    for word in ("anyOf", "oneOf", "allOf"):
        if word in schema:
            assert word != "allOf" or len(schema[word]) == 1, "cannot compare an intersection"
            shared = {key: value for key, value in schema.items() if key != word}
            found = [pair for each in schema[word] for pair in _alternatives(document, each).items()]
            return {kind: shared | each for kind, each in found}
    if "const" in schema:
        schema = schema | {"enum": [schema["const"]]}
    kinds = schema.get("type") or [JSON_TYPES[type(value)] for value in schema.get("enum", [])] or "anything"
    values = {"enum": [value for value in schema["enum"] if value is not None]} if "enum" in schema else {}
    return {
        kind: {"type": kind} if kind == "null" else schema | values | {"type": kind}
        for kind in ([kinds] if isinstance(kinds, str) else kinds)
    }


def _resolve(document, node):
    while "$ref" in node:
        steps, node = node["$ref"].split("/")[1:], document
        for step in steps:
            node = node[step]
    return node
