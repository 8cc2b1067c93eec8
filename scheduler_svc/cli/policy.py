"""`quota`: the limits that an admin puts on what may be booked."""

from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from scheduler_svc.cli import output
from scheduler_svc.cli.options import (
    AsJson,
    Url,
    as_usage_error,
    connected,
    typed_amounts,
    typed_length,
)
from scheduler_svc.cli.output import amounts, print_json, print_list, print_table, say
from scheduler_svc.client.wording import spell_length
from scheduler_svc.model.codec import convert
from scheduler_svc.model.quota import QuotaView, Subject

quota_commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

QuotaId = Annotated[str, Argument(metavar="ID", help="The quota's name.")]


@quota_commands.command("set")
def set_quota(
    context: typer.Context,
    quota_id: QuotaId,
    subject: Annotated[
        str, Option(metavar="WHO", help="project:NAME, peer:NAME, or peers for all others together.")
    ],
    on: Annotated[str | None, Option(metavar="RES", help="Default: all of this peer's resources.")] = None,
    cpu: Annotated[str | None, Option(metavar="CORES", help="The most at once.")] = None,
    memory: Annotated[str | None, Option(metavar="BYTES", help="The most at once, as in 512Gi.")] = None,
    gpu: Annotated[str | None, Option(metavar="COUNT", help="The most at once.")] = None,
    storage: Annotated[str | None, Option(metavar="BYTES", help="The most at once, as in 10TB.")] = None,
    others: Annotated[
        list[str] | None, Option("--max", metavar="NAME=AMOUNT", help="Any other dimension.")
    ] = None,
    max_duration: Annotated[str | None, Option(metavar="LENGTH", help="Of one scheduling.")] = None,
    max_priority: Annotated[
        int | None, Option(min=0, max=100, metavar="N", help="Other peers have 0 unless granted more.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create a quota, or replace all of its limits. What is booked stays."""
    with as_usage_error("--subject"):
        convert(subject, Subject)
    most = typed_amounts(context.params, others, "--max", "max_concurrent")
    longest_s = typed_length(max_duration, "--max-duration")
    if not most and longest_s is None and max_priority is None:
        raise BadParameter("Give a limit: an amount such as --gpu 8, --max-duration or --max-priority")
    limits = {"max_concurrent": most, "max_duration_s": longest_s, "max_priority": max_priority}
    with connected(url, as_json) as client:
        quota = client.put_quota(quota_id, {"subject": subject, "resource": on, **limits})
    if as_json:
        print_json(quota)
    else:
        _print_quotas([quota])


@quota_commands.command("list")
def list_quotas(url: Url = None, as_json: AsJson = False) -> None:
    """List the quotas, and what is in use now."""
    with connected(url, as_json) as client:
        quotas = list(client.quotas())
    print_list(quotas, as_json, _print_quotas, "No quotas.")


@quota_commands.command("remove")
def remove_quota(quota_id: QuotaId, url: Url = None, as_json: AsJson = False) -> None:
    """Lift a quota."""
    with connected(url, as_json) as client:
        quota = client.quota(quota_id)
        client.delete_quota(quota_id)
    if as_json:
        print_json(quota)
    else:
        say(f"Removed quota {quota_id}.")


def _print_quotas(quotas: Sequence[QuotaView]) -> None:
    print_table(
        ("Id", "Subject", "Resource", "At once", "In use", "Longest", "Top priority"),
        (
            (
                each.id,
                each.subject,
                each.resource or "all",
                amounts(each.max_concurrent),
                amounts(each.in_use),
                None if each.max_duration_s is None else spell_length(each.max_duration_s),
                each.max_priority,
            )
            for each in quotas
        ),
    )
    output.print_warnings(warning for each in quotas for warning in each.warnings)
