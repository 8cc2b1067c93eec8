"""What the importers of pipelines share: the user's answers, and a draft that collects what is unknown.

An importer walks its file, asks the draft for what the file does not say, and adds steps. An open question
gets a placeholder, so that the walk goes on, and `finish` names all of them at once.
"""

import math
import re
import shlex
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

from msgspec import Struct

from scheduler_svc.model import limits
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import Quantities
from scheduler_svc.model.upload import OpenQuestion
from scheduler_svc.model.workflow import Step, Storage, Workflow
from scheduler_svc.planning import graph

T = TypeVar("T")

MOST_NAMED = 30  # unknowns in one error
_FIELDS = {
    "--duration": "durations",
    "--loop-size": "loop_sizes",
    "--when": "conditions",
    "--param": "parameters",
}
_INDEX = re.compile(r"\[\d+\]")


class Answers(Struct, frozen=True, kw_only=True):
    """What the user's flags say. A key is a name, or a pattern with `*`."""

    compute: str
    storage: str | None = None
    default_duration_s: int | None = None
    durations: dict[str, int] = {}
    loop_sizes: dict[str, int] = {}
    conditions: dict[str, bool] = {}
    parameters: dict[str, str] = {}


class Draft:
    """A workflow in the making. Steps are named as `outer.inner[2]`, where `[2]` is a loop's third round."""

    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self.steps: list[Step] = []
        self.storage: list[Storage] = []
        self.notes: dict[str, None] = {}
        self._unknowns: dict[str, OpenQuestion] = {}  # by the flag that settles each
        self._links = 0
        self._used: set[tuple[str, str]] = set()

    def unknown(self, cause: str, flag: str, value: str = "") -> None:
        """Record what cannot be known, as in `unknown("It has no input n", "--param", "n=VALUE")`."""
        question = OpenQuestion(field=_FIELDS.get(flag, ""), key=value.rpartition("=")[0], cause=cause)
        self._unknowns.setdefault(f"{flag} {shlex.quote(value)}" if value else flag, question)

    def note(self, text: str) -> None:
        """Warn, once, of something that was left out or assumed."""
        self.notes[text] = None

    def answer(self, flag: str, given: Mapping[str, T], *names: str) -> T | None:
        """What a flag gives for a step: `a[2]` wins over `a`, and that over the last pattern that matches."""
        if not given:
            return None
        names = (*names, *map(without_rounds, names))
        keys = [name for name in names if name in given]
        keys += [key for key in [*given][::-1] if "*" in key and any(_matches(n, key) for n in names)]
        self._used.update((flag, key) for key in keys)
        return given[keys[0]] if keys else None

    def parameter(self, name: str) -> str | None:
        self._used.add(("--param", name))
        return self.answers.parameters.get(name)

    def loop_size(self, name: str, cause: str) -> int:
        """The rounds of a loop whose size the file does not give. `cause` is like "loops over an output"."""
        size = self.answer("--loop-size", self.answers.loop_sizes, name)
        if size is None:
            self.unknown(f"{without_rounds(name)} {cause}", "--loop-size", f"{without_rounds(name)}=N")
        return 1 if size is None else size

    def condition(self, name: str, cause: str) -> bool:
        """Whether a step runs, where the file does not decide it. `cause` is like "runs only if `x > 1`"."""
        runs = self.answer("--when", self.answers.conditions, name)
        if runs is None:
            self.unknown(f"{without_rounds(name)} {cause}", "--when", f"{without_rounds(name)}=yes|no")
        return runs is not False

    def require_room(self, steps: int, place: str) -> None:
        """Call it before a loop is written out."""
        if len(self.steps) + steps > limits.STEPS:
            raise Invalid(f"{place} takes the workflow past the limit of {limits.STEPS} steps")

    def add_step(
        self,
        name: str,
        demand: Quantities,
        after: Iterable[str],
        *,
        duration_s: float | None = None,
        kind: str | None = None,
        output: int | None = None,
    ) -> None:
        """`duration_s` is the file's own. Flags may also name its `kind`: a template, tool or rule."""
        self.require_room(1, name)
        given = self.answer("--duration", self.answers.durations, name, *([kind] if kind else []))
        seconds = given or duration_s or self.answers.default_duration_s
        if not seconds:
            named = without_rounds(kind or name)
            self.unknown(f"{named} has no duration", "--duration", f"{named}=LENGTH")
        step = Step(
            id=name,
            resource=self.answers.compute,
            demand=demand or {"cpu": 1},  # no demand would book a whole instance
            duration_s=math.ceil(seconds or 1),
            after=list(dict.fromkeys(after)),
            output=output or None,
        )
        self._links += len(step.after)
        if self._links > limits.VALUES:
            raise Invalid(f"{name} takes the workflow past the limit of {limits.VALUES} links between steps")
        if not demand:
            self.note("Steps that ask for no resources get 1 cpu")
        self.steps.append(step)

    def add_storage(self, name: str, size: int, used_by: Iterable[str] = ()) -> None:
        if resource := self.answers.storage:
            if len(self.storage) >= (most := limits.BOOKINGS - limits.STEPS):
                raise Invalid(f"{name} passes the limit of {most} storage entries: leave out --storage")
            users = list(dict.fromkeys(used_by))
            self.storage.append(Storage(id=name, resource=resource, demand={"storage": size}, used_by=users))
        else:
            self.note_unbooked_storage()

    def note_unbooked_storage(self) -> None:
        self.note("The storage that it asks for is not booked: give --storage PEER/RES")

    def finish(self, name: str) -> Workflow:
        """The checked workflow, or an error that names every unknown."""
        if self._unknowns:
            raise self._questions()
        if not self.steps:
            problem = Invalid("No step of it would run, so there is nothing to book")
            problem.__notes__ = [f"  {note}" for note in self.notes][:MOST_NAMED]
            raise problem
        self._note_unused_answers()
        workflow = Workflow(name=name[: limits.TEXT], steps=self.steps, storage=self.storage)
        for step in self.steps:
            _validate(step)
        self.notes |= dict.fromkeys(graph.read_workflow(workflow).warnings)
        return workflow

    def _questions(self) -> Invalid:
        # Durations come last, as one flag can settle them all.
        flags = sorted(self._unknowns, key=lambda flag: flag.startswith("--duration"))
        lines = [f"  {self._unknowns[flag].cause}: give {flag}" for flag in flags[:MOST_NAMED]]
        if len(flags) > MOST_NAMED:
            lines.append(f"  and {len(flags) - MOST_NAMED} more")
        if flags[-1].startswith("--duration"):
            lines.append("--default-duration LENGTH settles every missing duration")
        questions = [self._unknowns[flag] for flag in flags[:MOST_NAMED]]
        problem = Invalid("Some things cannot be known from the file:", questions=questions)
        problem.__notes__ = lines
        return problem

    def _note_unused_answers(self) -> None:
        answers = self.answers
        for flag, field in _FIELDS.items():
            for key in getattr(answers, field):
                if (flag, key) not in self._used:
                    self.note(f"{flag} {key} was not used: nothing of that name needs it")
        if answers.storage and not self.storage:
            self.note("--storage was not used: the file gives no size to book")


def open_choice(detail: str, field: str, choices: Iterable[str]) -> Invalid:
    """The refusal of a file that does not say which of its parts to run."""
    question = OpenQuestion(field=field, cause=detail, choices=[*choices])
    return Invalid(detail, questions=[question] if question.choices else [])


def without_rounds(name: str) -> str:
    return _INDEX.sub("", name)


def _matches(name: str, pattern: str) -> bool:
    """Only `*` is special, as names have brackets."""
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


def _validate(step: Step) -> None:
    fields = {"id": step.id, "resource": step.resource, "demand": step.demand, "duration_s": step.duration_s}
    try:
        convert(fields, Step)
    except Invalid as problem:
        raise Invalid(f"Step {step.id[:200]}: {problem.detail}") from None
