"""Argo's {{variables}}, and the conditions that can be decided before anything has run."""

import ast
import json
import operator
import re
from collections.abc import Callable
from typing import Any

from scheduler_svc.model.errors import Invalid

LONGEST = 1_000_000  # characters of a value, which could otherwise double in each nested template

_VARIABLE = re.compile(r"\{\{([^{}]*)\}\}")
_KEY = re.compile(r"""\[\s*['"]([\w.-]+)['"]\s*\]""")
_TOKEN = re.compile(
    r"""(?P<sign>&&|\|\||[=!<>]=|[<>!()])|(?P<number>-?\d+(?:\.\d+)?)(?![\w.])"""
    r"""|'(?P<single>[^'\\]*)'|"(?P<double>[^"\\]*)"|(?P<word>[A-Za-z_]\w*)|\S"""
)
_SIGNS = {"&&": "and", "||": "or", "!": "~"}  # `~` binds as tightly as Argo's `!`
_TRUTHS = {"true": True, "false": False}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def substitute(value: object, look_up: Callable[[str], str | None]) -> str:
    """A variable without a value stays as it is written."""
    text = as_text(value)
    size = len(text)

    def replace(variable: re.Match[str]) -> str:
        nonlocal size
        found = look_up(_name(variable[1]))
        size += len(found or "")
        if size > LONGEST:
            raise Invalid(f"{variable[0][:200]} makes a value of over {LONGEST} characters")
        return variable[0] if found is None else found

    return _VARIABLE.sub(replace, text)


def is_open(text: str) -> bool:
    return "{{" in text


def open_variables(text: str) -> list[str]:
    return [_name(inside) for inside in _VARIABLE.findall(text)]


def decide(condition: str) -> bool | None:
    """The outcome of comparisons joined by `&&`, `||` and `!`. For anything else it is None."""
    if condition.strip().lower() in _TRUTHS:  # YAML also writes True and TRUE
        return _TRUTHS[condition.strip().lower()]
    try:
        source = " ".join(map(_in_python, _TOKEN.finditer(condition)))
        return _truth(ast.parse(source, mode="eval").body)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _name(inside: str) -> str:
    """`= inputs.parameters['a-b']` is another way to write `inputs.parameters.a-b`."""
    return _KEY.sub(r".\1", inside.strip().removeprefix("=").strip())


def _in_python(token: re.Match[str]) -> str:
    """Only signs and literals come out, and the result is parsed but never run."""
    match token.lastgroup:
        case "sign":
            return _SIGNS.get(token[0], token[0])
        case "number":
            return f"({float(token[0])})"
        case "word":
            return f"({_TRUTHS.get(token[0], token[0])!r})"
        case "single" | "double" if not is_open(token[0]):
            return f"({token[0][1:-1]!r})"
    raise ValueError(token[0])


def _truth(node: ast.expr) -> bool:
    if not isinstance(value := _value(node), bool):
        raise TypeError(value)
    return value


def _value(node: ast.expr) -> object:
    match node:
        case ast.BoolOp(op=op, values=values):
            return (all if isinstance(op, ast.And) else any)(map(_truth, values))
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return not _truth(operand)
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            first, second = _value(left), _value(right)
            if type(first) is not type(second):
                raise TypeError(first, second)
            return _COMPARISONS[type(op)](first, second)
    return ast.literal_eval(node)
