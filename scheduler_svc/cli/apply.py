"""`apply`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from scheduler_svc.cli.options import AsJson, Url, connected
from scheduler_svc.cli.output import print_json, say
from scheduler_svc.cli.site import read_site
from scheduler_svc.model.resource import ResourceView
from scheduler_svc.model.workflow import WorkflowView


def apply(
    file: Annotated[Path, Argument(metavar="FILE", help="YAML, TOML or JSON; - is standard input.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create or replace the resources and workflows of a file."""
    resources: list[ResourceView] = []
    workflows: list[WorkflowView] = []
    with connected(url, as_json) as client:
        site = read_site(file)
        for resource_id, resource in site.resources.items():
            resources.append(client.put_resource(resource_id, resource))
            if not as_json:
                say(f"Applied resource {resources[-1].resource}")
        for workflow_id, workflow in site.workflows.items():
            workflows.append(client.put_workflow(workflow_id, workflow))
            if not as_json:
                say(f"Applied workflow {workflow_id}")
    if as_json:
        print_json({"resources": resources, "workflows": workflows})
