"""`apply`."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from typer import Argument

from scheduler_svc.cli import views
from scheduler_svc.cli.options import AsJson, Url, connected
from scheduler_svc.cli.output import print_json, say
from scheduler_svc.cli.site import Site, read_site
from scheduler_svc.client import Client, InTheWay
from scheduler_svc.model.maintenance import MaintenanceView
from scheduler_svc.model.quota import QuotaView
from scheduler_svc.model.resource import ResourceView
from scheduler_svc.model.workflow import WorkflowView


class Applied(Struct, frozen=True):
    resources: list[ResourceView] = []
    workflows: list[WorkflowView] = []
    quotas: list[QuotaView] = []
    maintenance: list[MaintenanceView] = []


def apply(
    file: Annotated[Path, Argument(metavar="FILE", help="YAML, TOML or JSON; - is standard input.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create or replace a file's resources, workflows, quotas and maintenance."""
    with connected(url, as_json) as client:
        site = read_site(file, datetime.now(UTC))
        if as_json:
            print_json(apply_site(client, site))
            return
        try:
            apply_site(client, site, say)
        except InTheWay as refusal:
            say("These bookings are in the way:")
            views.list_bookings(refusal.bookings)
            raise


def apply_site(client: Client, site: Site, tell: Callable[[str], None] = lambda _: None) -> Applied:
    applied = Applied()
    for resource_id, resource in site.resources.items():
        applied.resources.append(client.put_resource(resource_id, resource))
        tell(f"Applied resource {applied.resources[-1].resource}")
    for workflow_id, workflow in site.workflows.items():
        applied.workflows.append(client.put_workflow(workflow_id, workflow))
        tell(f"Applied workflow {workflow_id}")
    for quota_id, quota in site.quotas.items():
        applied.quotas.append(client.put_quota(quota_id, quota))
        tell(f"Applied quota {quota_id}")
    for window_id, window in site.maintenance.items():
        if window.end and window.end <= datetime.now(UTC):
            tell(f"Skipped maintenance {window_id}, which is over")
            continue
        applied.maintenance.append(closed := client.put_maintenance(window_id, window))
        forced = f": {len(closed.moved)} moved, {len(closed.preempted)} preempted" if window.force else ""
        tell(f"Applied maintenance {window_id}{forced}")
    return applied
