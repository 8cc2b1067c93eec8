"""YAML without its guesses: `no`, `on`, `010` and `12:30` stay the text that was written."""

from typing import Any

import yaml

_KEPT = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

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


def parse_yaml(text: str) -> object:
    try:
        documents = [each for each in yaml.load_all(text, _Loader) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = f" (line {error.problem_mark.line + 1})" if error.problem_mark else ""
        advice = ": use spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise ValueError(f"{error.problem}{line}{advice}") from None
    except (yaml.YAMLError, KeyError, AttributeError) as error:  # The last two: a value that belies its tag.
        raise ValueError(" ".join(str(error).split())) from None
    if len(documents) > 1:
        raise ValueError(f"it has {len(documents)} documents between `---` lines: merge them into one")
    return documents[0] if documents else None
