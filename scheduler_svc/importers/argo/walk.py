"""Follows a workflow from its entrypoint, and writes out a step for each pod that it would start.

Every method that adds steps takes `after`, the steps to wait for, and returns those that its own successors
wait for. What does not run returns `after`, so the order around it is kept.
"""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from graphlib import CycleError, TopologicalSorter

from msgspec import structs

from scheduler_svc.importers.argo import pods
from scheduler_svc.importers.argo.expressions import as_text, decide
from scheduler_svc.importers.argo.loops import rounds
from scheduler_svc.importers.argo.manifests import (
    Arguments,
    Call,
    Dag,
    Manifest,
    Reference,
    Spec,
    Task,
    Template,
    by_name,
)
from scheduler_svc.importers.argo.values import GLOBAL, Place, Values, quoted, written_value
from scheduler_svc.importers.documents import errors_in
from scheduler_svc.importers.draft import Draft, open_choice
from scheduler_svc.model import limits
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import to_bytes, to_quantities
from scheduler_svc.model.workflow import Workflow

DEEPEST = 100  # templates within templates, as in Argo
MOST_VISITS = 5 * limits.STEPS  # bounds loops of skipped tasks, which add no steps

_DEPENDENCY = re.compile(r"([A-Za-z0-9][\w-]*)(?:\.(\w+))?")
_OUTCOME = re.compile("Succeeded|Failed|Error")
_FAILURES = ("Failed", "Errored", "AllFailed")
_RESULTS = {  # what holds for a task in each state, if nothing fails. "" is the task's bare name
    "ran": ("", "Succeeded", "AnySucceeded", "Daemoned"),
    "skipped": ("", "Skipped"),
    "omitted": ("Omitted",),
}
_LEFT_OUT = {
    "retry_strategy": "`retryStrategy`: one attempt is booked",
    "synchronization": "`synchronization`: waits for its locks are not planned",
    "node_selector": "`nodeSelector` is left out: add `where` to the steps",
    "affinity": "`affinity` is left out: add `where` to the steps",
    "resource_claims": "`resourceClaims`: its devices are not booked. Add them to the steps' `demand`",
    "memoize": "`memoize`: steps are booked as if nothing were cached",
    "resource": "A `resource` template is one step: what it creates in Kubernetes is not booked",
}

Names = list[str]


class _Lanes:
    """Keeps to a `parallelism` of N by making each start wait for the Nth before it."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.ends: list[Names] = []

    def next_after(self, after: Names) -> Names:
        return [*after, *self.ends[-self.width]] if 0 < self.width <= len(self.ends) else after


def to_workflow(main: Manifest, others: list[Manifest], entrypoint: str | None, draft: Draft) -> Workflow:
    """`others` are the manifests that references may name."""
    if main.kind == "CronWorkflow":
        draft.note("This is one run of a CronWorkflow: give its schedule to `book --cron`")
    _Walk(main.spec, others, draft).run(entrypoint)
    return draft.finish(main.name)


class _Walk:
    def __init__(self, spec: Spec, others: list[Manifest], draft: Draft) -> None:
        self.draft = draft
        self.library = {(each.kind, each.name): each.spec for each in others}
        self.spec = self._with_base(spec)
        self.values = Values(self.spec, draft)
        self.lanes = _Lanes(self.spec.parallelism)
        self.templates: dict[int, Mapping[str, Template]] = {}
        self.visits = 0

    def run(self, entrypoint: str | None) -> None:
        spec, top = self.spec, Place(self.spec)
        if not (entrypoint := entrypoint or spec.entrypoint):
            names = ", ".join(each.name for each in spec.templates[:20]) or "it has none"
            detail = f"It has no `entrypoint`: give --entrypoint with one of its templates ({names})"
            raise open_choice(detail, "entrypoint", (each.name for each in spec.templates))
        self._note_settings(spec)
        if spec.active_deadline_seconds:
            self.draft.note("The workflow's own `activeDeadlineSeconds` is left out: see `book --finish-by`")
        ends = self._call(Call(template=entrypoint), top, [], takes_globals=True)
        self._hooks(spec, top, [], ends, takes_globals=True)
        for index, claim in enumerate(spec.volume_claim_templates):
            name = claim.metadata.name or f"volume-{index}"
            size = self.values.required(claim.spec.resources.requests.get("storage", ""), top.at(name))
            if size is not None:
                self.draft.add_storage(name, to_bytes(size, f"volumeClaimTemplates[{index}].storage"))

    def _with_base(self, spec: Spec) -> Spec:
        """A workflow's own fields override those of its `workflowTemplateRef`."""
        if not spec.workflow_template_ref:
            return spec
        base, blank = self._referred(spec.workflow_template_ref, "`workflowTemplateRef`"), Spec()
        own = {key: value for key, value in structs.asdict(spec).items() if value != getattr(blank, key)}
        own["arguments"] = Arguments(parameters=base.arguments.parameters + spec.arguments.parameters)
        own["hooks"] = base.hooks | spec.hooks
        return structs.replace(base, **own)

    def _referred(self, reference: Reference, place: str) -> Spec:
        kind = "ClusterWorkflowTemplate" if reference.cluster_scope else "WorkflowTemplate"
        if (kind, reference.name) not in self.library:
            raise Invalid(f"{place} needs the {kind} {reference.name!r}: give its file with --templates FILE")
        return self.library[kind, reference.name]

    def _template(self, call: Call, place: Place) -> tuple[Template, Spec]:
        if call.inline:
            return call.inline, place.home
        home, name, where = place.home, call.template, place.name or "The entrypoint"
        if reference := call.template_ref:
            reference = structs.replace(
                reference, name=self.values.required(reference.name, place) or reference.name
            )
            home, name = self._referred(reference, where), reference.template
        if not name:
            raise Invalid(f"{where} has no `template`, `templateRef` or `inline`")
        if (known := self.values.required(name, place)) is None:
            return Template(steps=[]), home
        if id(home) not in self.templates:
            self.templates[id(home)] = by_name(home.templates, "`templates` has")
        if known not in self.templates[id(home)]:
            raise Invalid(f"{where} names the template {known[:200]!r}, which does not exist")
        return self.templates[id(home)][known], home

    def _call(self, call: Call, place: Place, after: Names, *, takes_globals: bool = False) -> Names:
        template, home = self._template(call, place)
        labels = [label for caller, label in place.callers if caller is template]
        if labels and len(labels) >= self.draft.loop_size(template.name, "calls itself to an unknown depth"):
            return after
        if len(place.callers) >= DEEPEST:
            raise Invalid(f"The template {template.name!r} is nested more than {DEEPEST} deep")
        label = labels[0] if labels else place.label
        variables = self._inputs(template, call, place, takes_globals)
        inside = Place(home, place.name, label, variables, (*place.callers, (template, label)))
        self._note_settings(template)
        if template.dag is None and template.steps is None:
            return self._pod(template, inside if place.name else inside.at(template.name), after)
        if template.timeout or template.active_deadline_seconds:
            self.draft.note(f"The time limit of {template.name} is left out, as it is for several steps")
        lanes = _Lanes(template.parallelism)
        if template.dag:
            return self._dag(template.dag, inside, after, lanes)
        by_name([task for group in template.steps or () for task in group], f"{template.name} has the step")
        for group in filter(None, template.steps or ()):
            ends = [self._task(task, inside, after, lanes) for task in group]
            after = _joined(filter(None, ends)) or after
        return after

    def _inputs(self, template: Template, call: Call, place: Place, takes_globals: bool) -> dict[str, str]:
        passed = {each.name: written_value(each) for each in call.arguments.parameters}
        variables = dict(place.variables) if call.inline else {}
        for each in template.inputs.parameters:
            value, as_global = passed.get(each.name), f"{{{{{GLOBAL}{each.name}}}}}"
            if value is None and takes_globals and self.values.look_up(GLOBAL + each.name, place) is not None:
                value = as_global
            if value is None and each.name not in passed:
                value = written_value(each)
            variables[f"inputs.parameters.{each.name}"] = self.values.fill(
                as_global if value is None else value, place
            )
        return variables

    def _dag(self, dag: Dag, place: Place, after: Names, lanes: _Lanes) -> Names:
        where = f"The template {place.callers[-1][0].name!r}"
        tasks: Mapping[str, Task] = by_name(dag.tasks, f"{where} has the task")
        needs = {name: _needs(task) for name, task in tasks.items()}
        targets = (self.values.required(dag.target, place) or "").split()
        ends: dict[str, Names] = {}
        states: dict[str, str] = {}
        for name in _in_order(needs, targets, where):
            ready = _joined(ends[other] for other in needs[name]) or after
            if self._is_reached(tasks[name], place.at(name), states):
                ran = self._task(tasks[name], place, ready, lanes)
                ends[name], states[name] = (ready, "skipped") if ran is None else (ran, "ran")
            else:
                ends[name], states[name] = ready, "omitted"
        followed = {other for name in ends for other in needs[name]}
        return _joined(each for name, each in ends.items() if name not in followed) or after

    def _is_reached(self, task: Task, place: Place, states: Mapping[str, str]) -> bool:
        """Whether its dependencies let it run. One that runs only after a failure has a condition."""
        self._visit(place)
        if not task.depends:
            return all(states[other] != "omitted" for other in task.dependencies)
        results = {result for _, result in _DEPENDENCY.findall(task.depends)}
        outcomes = _DEPENDENCY.sub(
            lambda term: as_text((term[2] or "") in _RESULTS[states[term[1]]]), task.depends
        )
        reached = decide(outcomes)
        if reached is None or results.difference(_FAILURES, *_RESULTS.values()):
            raise Invalid(f"{place.name}: `depends` cannot be read: {quoted(task.depends)}")
        if not reached and (results.intersection(_FAILURES) or "!" in task.depends):
            return self.draft.condition(place.label, f"runs only if {quoted(task.depends)}")
        return reached

    def _task(self, task: Task, outer: Place, after: Names, lanes: _Lanes) -> Names | None:
        """None if it is skipped."""
        ends = []
        for place in rounds(self.values, task, outer.at(task.name)):
            self._visit(place)
            if task.when in (None, "") or self.values.is_true(task.when, place):
                ready = lanes.next_after(after)
                ends.append(self._hooks(task, place, ready, self._call(task, place, ready)))
                lanes.ends.append(ends[-1])
        return _joined(ends) if ends else None

    def _hooks(
        self, owner: Task | Spec, place: Place, start: Names, ends: Names, *, takes_globals: bool = False
    ) -> Names:
        """A hook follows its owner if it waits for the outcome, and is otherwise booked beside it."""
        hooks = ({"exit": Call(template=owner.on_exit)} if owner.on_exit else {}) | owner.hooks
        owner_ends = ends
        beside: Names = []
        for name, hook in hooks.items():
            at = place.at("onExit" if name == "exit" else f"hooks.{name}")
            cause = f"runs only if {quoted(as_text(hook.expression))}"
            if hook.expression in (None, "", "true", True) or self.draft.condition(at.label, cause):
                if name == "exit":
                    ends = self._call(hook, at, ends, takes_globals=takes_globals)
                else:
                    after = owner_ends if _OUTCOME.search(as_text(hook.expression)) else start
                    beside += self._call(hook, at, after, takes_globals=takes_globals)
        return ends + beside

    def _pod(self, template: Template, place: Place, after: Names) -> Names:
        required = partial(self.values.required, place=place)
        # An unknown time limit is a missing duration, which has its own flag.
        if_known = partial(self.values.if_known, place=place)
        add = partial(self.draft.add_step, place.name, kind=template.name or None)
        kinds = ("container", "script", "container_set", "suspend", "resource", "data", "http", "plugin")
        if all(getattr(template, kind) is None for kind in kinds):
            raise Invalid(f"The template {template.name!r} has no `container`, `script`, `dag` or `steps`")
        if template.suspend:
            with errors_in(place.name):
                seconds = pods.read_seconds(if_known(template.suspend.duration or ""))
            self.draft.note("A `suspend` is a step of 0.001 cpu, as every step books something")
            add({"cpu": 0.001}, after, duration_s=1 if seconds == 0 else seconds)
            return [place.name]
        with errors_in(place.name):
            patches = pods.read_patches(template, self.spec, required)
            demand = pods.pod_demand(template, self.spec, patches, required)
            seconds = pods.time_limit(template, self.spec, patches, if_known)
        if demand.pop("ephemeral-storage", None):
            self.draft.note("`ephemeral-storage` is not booked")
        if not demand.keys() & {"cpu", "gpu"}:
            self.draft.note("Steps that ask for no cpu get 1")
            demand["cpu"] = 1000
        if seconds:
            self.draft.note("Steps are booked for their whole time limit: --duration sets a shorter one")
        if template.daemon:
            self.draft.note(
                f"The daemon {template.name} runs beside its successors: give it enough --duration"
            )
            add(to_quantities(demand), after, duration_s=seconds)
            return after
        add(to_quantities(demand), self.lanes.next_after(after), duration_s=seconds)
        self.lanes.ends.append([place.name])
        return [place.name]

    def _note_settings(self, owner: Template | Spec) -> None:
        for key, note in _LEFT_OUT.items():
            if getattr(owner, key, None) or getattr(self.spec.template_defaults, key):
                self.draft.note(note)
        if any("persistentVolumeClaim" in each or "ephemeral" in each for each in owner.volumes):
            self.draft.note("Claims under `volumes` are not booked: only `volumeClaimTemplates` are")

    def _visit(self, place: Place) -> None:
        self.visits += 1
        if self.visits > MOST_VISITS:
            raise Invalid(f"{place.name} takes the workflow past the limit of {MOST_VISITS} tasks and rounds")


def _needs(task: Task) -> Names:
    return [*task.dependencies, *(name for name, _ in _DEPENDENCY.findall(task.depends))]


def _in_order(needs: Mapping[str, Names], targets: Names, where: str) -> Names:
    """The tasks, each after those that it needs. With `targets`, only those that lead to one."""
    for name, others in (*needs.items(), ("`target`", targets)):
        if unknown := [other for other in others if other not in needs]:
            raise Invalid(f"{where}: {name} depends on {unknown[0]!r}, which is not one of its tasks")
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise Invalid(f"{where} has a cycle: {' -> '.join(error.args[1][:10])}") from None
    wanted = set(targets or order)
    for name in reversed(order):
        if name in wanted:
            wanted.update(needs[name])
    return [name for name in order if name in wanted]


def _joined(lists: Iterable[Names]) -> Names:
    return list(dict.fromkeys(name for names in lists for name in names))
