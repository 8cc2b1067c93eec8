"""YAML without its guesses: `no`, `on`, `010` and `12:30` stay the text that was written."""

import re
from itertools import chain
from typing import Any

import yaml

from scheduler_svc.model import limits

_KEPT = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_EMPTY_BLOCK = re.compile(r">\d")  # meant as a comparison
_UNQUOTED = re.compile(r"[-:,\[]\s*(>=|>\s*\d|!=|\*/)")  # values of ours that begin with YAML's own signs


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _size(node, {})
        return super().construct_document(node)

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        mark = node.start_mark
        if not node.value and _EMPTY_BLOCK.match(mark.buffer or "", mark.pointer):
            raise yaml.MarkedYAMLError(None, None, "`>` and a digit begin a block of text", mark)
        return node

    # Keys are compared as written, before `<<` merges in any that they may override.
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[str] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"the key {key.value!r} is repeated", key.start_mark
                    )
                seen.add(key.value)
        return node


def _size(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """Count a node's values with aliases expanded. A few lines of aliases can expand to billions."""
    if isinstance(node, yaml.ScalarNode):
        return 1
    if node not in sizes:
        sizes[node] = limits.VALUES  # so that a node that contains itself exceeds the limit
        parts = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes[node] = 1 + sum(_size(part, sizes) for part in parts)
        if sizes[node] > limits.VALUES:
            cause = f"with its aliases written out, it has over {limits.VALUES} values"
            raise yaml.MarkedYAMLError(None, None, cause, node.start_mark)
    return sizes[node]


def parse_yaml(text: str) -> object:
    documents = parse_yaml_documents(text)
    if len(documents) > 1:
        raise ValueError(f"it has {len(documents)} documents between `---` lines: merge them into one")
    return documents[0] if documents else None


def parse_yaml_documents(text: str) -> list[object]:
    try:
        return [each for each in yaml.load_all(text, _Loader) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = f" (line {error.problem_mark.line + 1})" if error.problem_mark else ""
        advice = ": use spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        if re.fullmatch(r"expected ',' or '[\]}]', but got '[\[{]'", str(error.problem)):
            advice = ": between braces or brackets, quote a value such as 'g[01-16]' or '${id}'"
        if error.problem_mark and _UNQUOTED.search(text.splitlines()[: error.problem_mark.line + 1][-1]):
            advice = ": quote a value such as '>=40Gi', '!=r1' or '*/gpu'"
        raise ValueError(f"{error.problem}{line}{advice}") from None
    # Besides its own errors, PyYAML raises these for a value that does not match its tag, or a bad escape.
    except (yaml.YAMLError, LookupError, AttributeError, TypeError, OverflowError) as error:
        raise ValueError(" ".join(str(error).split())) from None
