"""`import slurm` and `import kubernetes`: a cluster's nodes, as a site file for `apply`."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec
from typer import Option

from scheduler_svc.cli.output import print_file, print_json, print_warnings
from scheduler_svc.grouping import grouped
from scheduler_svc.model.ranges import compress
from scheduler_svc.model.resource import Instance, Resource

AsJson = Annotated[bool, Option("--json", help="Print JSON instead of YAML. `apply` reads both.")]


def import_slurm(
    partition: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only these. May be repeated: a node goes to the first that has it."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a site file with a resource for each Slurm partition.

    It runs Slurm's commands, and changes nothing.

    A node in several partitions goes to one. Those that are up and open to all come first, then those that
    allow the longest jobs, then the smallest. Warnings say what was left out.

    Nodes that are down are included. `cpu` counts Slurm's CPUs, which may be threads, less what is set aside
    for the system. A feature becomes a label with the value `true`, and GPUs of one type give `gpu_model`.
    Each resource gets `pack`, each GPU's share of a node as `default_per_gpu`, and a `buffer_s` of 60 in
    which jobs can end.
    """
    from scheduler_svc.backends.slurm.commands import Commands
    from scheduler_svc.backends.slurm.resources import resources_of
    from scheduler_svc.backends.slurm.state import read_setup

    resources, notes = resources_of(asyncio.run(read_setup(Commands())), partition or [])
    print_site(resources, notes, as_json)


def import_kubernetes(
    kubeconfig: Annotated[
        str,
        Option(
            metavar="FILE",
            envvar=["SCHEDULER_KUBECONFIG", "KUBECONFIG"],
            help="One file, whose current context is used.",
        ),
    ] = "~/.kube/config",
    pool_label: Annotated[
        str | None,
        Option(metavar="LABEL", help="Names a node's pool. Default: the cloud's own, else gpu or cpu."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a site file with a resource for each node pool of Kubernetes.

    It changes nothing.

    It knows the pools of GKE, EKS, Karpenter and AKS, and leaves out the control plane. A node offers what is
    allocatable, less the requests of DaemonSets and static pods. The GPU that it has most of is `gpu`, and
    other devices keep their names. It keeps up to 64 labels, with `gpu_model` and `gpu_memory` where they
    tell these. Each resource gets a `buffer_s` of 30 in which pods can stop.
    """
    from scheduler_svc.backends.kubernetes.kubeconfig import Kubeconfig
    from scheduler_svc.backends.kubernetes.resources import read_resources

    print_site(*asyncio.run(read_resources(Kubeconfig(kubeconfig), pool_label)), as_json)


def print_site(resources: Mapping[str, Resource], notes: Iterable[str], as_json: bool) -> None:
    """Instances that differ only in their id are folded into ranges. The notes go to standard error."""
    import yaml

    site = {"resources": {key: _written(each) for key, each in resources.items()}}
    if as_json:
        print_json(site)
    else:
        print_file(yaml.safe_dump(site, sort_keys=False, default_flow_style=None, width=110))
    print_warnings(notes)


def _written(resource: Resource) -> dict[str, Any]:
    def likeness(instance: Instance) -> bytes:
        return msgspec.json.encode(msgspec.structs.replace(instance, id=""), order="sorted")

    alike = grouped(resource.instances, likeness).values()
    folded = [_given(group[0]) | {"id": compress(each.id for each in group)} for group in alike]
    return _given(resource) | {"instances": folded}


def _given(value: Instance | Resource) -> dict[str, Any]:
    return {name: each for name, each in msgspec.to_builtins(value).items() if each}
