"""Resources, workflows and peers, laid out for people."""

from collections.abc import Sequence

from scheduler_svc.cli.output import print_table, say
from scheduler_svc.cli.spelling import amounts
from scheduler_svc.client.wording import spell_length
from scheduler_svc.model.feed import PeerView
from scheduler_svc.model.quantities import Quantities, to_amounts, to_numbers
from scheduler_svc.model.resource import ResourceView
from scheduler_svc.model.workflow import WorkflowView


def show_workflow(workflow: WorkflowView) -> None:
    say(f"Workflow {workflow.id}" + (f": {workflow.name}" if workflow.name else ""))
    if workflow.steps:
        print_table(
            ("Step", "Resource", "Demand", "Length", "After"),
            (
                (
                    step.id,
                    step.resource,
                    _demand(step.demand),
                    _length(step.duration_s),
                    ", ".join(step.after),
                )
                for step in workflow.steps
            ),
        )
    if workflow.storage:
        print_table(
            ("Storage", "Resource", "Demand", "Used by"),
            (
                (item.id, item.resource, _demand(item.demand), ", ".join(item.used_by) or "all steps")
                for item in workflow.storage
            ),
        )


def list_resources(resources: Sequence[ResourceView]) -> None:
    rows: list[Sequence[object]] = []
    for each in resources:
        rows += [
            (each.resource, each.kind, instance.id, amounts(instance.capacity)) for instance in each.instances
        ] or [(each.resource, each.kind, "none", None)]
    print_table(("Resource", "Kind", "Instance", "Capacity"), rows)


def list_workflows(workflows: Sequence[WorkflowView]) -> None:
    print_table(
        ("Id", "Name", "Steps", "Resources"),
        ((each.id, each.name, len(each.steps), _resources_of(each)) for each in workflows),
    )


def list_peers(peers: Sequence[PeerView]) -> None:
    print_table(
        ("Id", "Planner", "Age", "Seq"),
        (
            (each.peer_id, "fresh" if each.fresh else "stale", spell_length(each.age_s), each.seq)
            for each in peers
        ),
    )


def _resources_of(workflow: WorkflowView) -> str:
    used = {step.resource for step in workflow.steps} | {item.resource for item in workflow.storage}
    return ", ".join(sorted(used))


def _length(seconds: float | None) -> str:
    return "to the end" if seconds is None else spell_length(seconds)


def _demand(quantities: Quantities) -> str:
    return amounts(to_numbers(to_amounts(quantities, "demand"))) or "whole instance"
