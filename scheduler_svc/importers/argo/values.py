"""The values of variables at each place in a workflow, as far as they are known before it runs."""

from collections.abc import Mapping
from functools import partial

from msgspec import Struct, structs

from scheduler_svc.importers.argo.expressions import as_text, decide, is_open, open_variables, substitute
from scheduler_svc.importers.argo.manifests import (
    Parameter,
    Spec,
    Template,
)
from scheduler_svc.importers.draft import Draft, without_rounds
from scheduler_svc.model.errors import Invalid

GLOBAL = "workflow.parameters."


class Place(Struct, frozen=True):
    """Where the walk is. `label` is the name for flags: it is the same at each level of a recursion."""

    home: Spec  # whose templates a plain name refers to
    name: str = ""
    label: str = ""
    variables: Mapping[str, str] = {}
    callers: tuple[tuple[Template, str], ...] = ()  # with the label of each

    def at(self, part: str) -> "Place":
        name, label = (f"{outer}.{part}" if outer else part for outer in (self.name, self.label))
        return structs.replace(self, name=name, label=label)


class Values:
    def __init__(self, spec: Spec, draft: Draft) -> None:
        self.draft = draft
        self.globals = {each.name: written_value(each) for each in spec.arguments.parameters}

    def look_up(self, variable: str, place: Place) -> str | None:
        if variable in place.variables:
            return place.variables[variable]
        given = self.draft.parameter(variable.removeprefix(GLOBAL))
        if given is None and variable.startswith(GLOBAL):
            return self.globals.get(variable.removeprefix(GLOBAL))
        return given

    def fill(self, value: object, place: Place) -> str:
        # A second pass fills in the workflow's parameters that refer to each other.
        text = substitute(value, partial(self.look_up, place=place))
        return substitute(text, lambda name: self.look_up(name, place) if name.startswith(GLOBAL) else None)

    def fill_item(self, item: object, place: Place) -> object:
        if isinstance(item, dict):
            return {key: self.fill(value, place) for key, value in item.items()}
        return self.fill(item, place)

    def if_known(self, value: object, place: Place) -> str | None:
        """The value, or None if it has an unknown variable. Nothing is asked for."""
        text = self.fill(value, place)
        return None if is_open(text) else text

    def required(self, value: object, place: Place) -> str | None:
        """A value that the booking needs. If it has an unknown variable, that is asked for."""
        text = self.fill(value, place)
        if not is_open(text):
            return text
        if not (variables := open_variables(text)) or any("=" in name for name in variables):
            raise Invalid(f"{quoted(text)} is an expression, which is not run: write its value in the file")
        for name in variables:
            cause = f"{without_rounds(place.label) or 'The workflow'} needs {quoted(name)}"
            self.draft.unknown(cause, "--param", f"{name.removeprefix(GLOBAL)}=VALUE")
        return None

    def is_true(self, condition: object, place: Place) -> bool:
        text = self.fill(condition, place)
        outcome = decide(text)
        return (
            self.draft.condition(place.label, f"runs only if {quoted(text)}") if outcome is None else outcome
        )


def written_value(parameter: Parameter) -> str | None:
    """A value from a ConfigMap or from an output is not known here, whatever its default."""
    value = parameter.default if parameter.value is None else parameter.value
    return None if value is None or parameter.value_from else as_text(value)


def quoted(text: str) -> str:
    return f"`{' '.join(text[:200].split())}`"
