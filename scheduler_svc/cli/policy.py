"""`quota` and `partnership`: what an admin lets whom book, and at which tariffs."""

from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from scheduler_svc.cli.money import typed_sums
from scheduler_svc.cli.options import (
    AsJson,
    Url,
    as_usage_error,
    connected,
    typed_amounts,
    typed_length,
    typed_pairs,
    typed_time,
)
from scheduler_svc.cli.output import (
    amounts,
    moment,
    name_the_zone,
    print_json,
    print_list,
    print_table,
    print_warnings,
    say,
)
from scheduler_svc.model.codec import convert
from scheduler_svc.model.price import PartnershipView, PriceText
from scheduler_svc.model.quantities import BYTE_DIMENSIONS, Numbers, spell_bytes
from scheduler_svc.model.quota import Period, QuotaSubject, QuotaView, read_hours, require_subject
from scheduler_svc.model.time import spell_length

quota_commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
partnership_commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

PartnershipId = Annotated[str, Argument(metavar="ID", help="The name that its tariffs give.")]
QuotaId = Annotated[str, Argument(metavar="ID", help="The quota's name.")]


@quota_commands.command("set")
def set_quota(
    context: typer.Context,
    quota_id: QuotaId,
    subject: Annotated[
        str,
        Option(metavar="WHO", help="project:NAME, user:NAME, peer:NAME, or peers. A NAME of * is a default."),
    ],
    on: Annotated[
        str | None, Option(metavar="[PEER/]RES", help="Each may be *. Default: all of this peer's resources.")
    ] = None,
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
    max_advance: Annotated[str | None, Option(metavar="LENGTH", help="How far from now it may end.")] = None,
    max_hours: Annotated[
        list[str] | None, Option(metavar="NAME=HOURS", help="A budget, as in gpu=20000 or storage=500TB.")
    ] = None,
    max_spend: Annotated[list[str] | None, Option(metavar="CURRENCY=SUM", help="A budget in money.")] = None,
    period: Annotated[Period, Option(case_sensitive=False, help="Of the budgets, in UTC.")] = Period.TOTAL,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create a quota, or replace all of its limits. What is booked stays."""
    with as_usage_error("--subject"):
        convert(subject, QuotaSubject)
    most = typed_amounts(context.params, others, "--max", "max_concurrent")
    hours = typed_pairs(max_hours, "--max-hours", "NAME=HOURS")
    with as_usage_error("--max-hours"):
        read_hours({**hours})
    limits: dict[str, object] = {
        "max_concurrent": most or None,
        "max_duration_s": typed_length(max_duration, "--max-duration"),
        "max_priority": max_priority,
        "max_advance_s": typed_length(max_advance, "--max-advance"),
        "max_hours": hours or None,
        "max_spend": typed_sums(max_spend, "--max-spend", "max_spend"),
    }
    if not (limits := {name: value for name, value in limits.items() if value is not None}):
        raise BadParameter(
            "Give a limit: an amount such as --gpu 8, --max-duration or --max-priority, "
            "or else --max-advance, --max-hours or --max-spend"
        )
    if period is not Period.TOTAL:
        if not (max_hours or max_spend):
            raise BadParameter("--period goes with --max-hours or --max-spend")
        limits["period"] = period
    with connected(url, as_json) as client:
        quota = client.put_quota(quota_id, {"subject": subject, "resource": on, **limits})
    if as_json:
        print_json(quota)
    else:
        _print_quotas([quota])


@quota_commands.command("list")
def list_quotas(url: Url = None, as_json: AsJson = False) -> None:
    """List the quotas, what is in use now, and what is left of budgets."""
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
        (
            "Id",
            "Subject",
            "Resource",
            "At once",
            "In use",
            "Longest",
            "Top priority",
            "Ahead",
            "Budget",
            "Left",
        ),
        (
            (
                each.id,
                each.subject,
                each.resource or "all",
                amounts(each.max_concurrent),
                amounts(each.in_use),
                None if each.max_duration_s is None else spell_length(each.max_duration_s),
                each.max_priority,
                None if each.max_advance_s is None else spell_length(each.max_advance_s),
                _budget(each),
                _hours_and_money(each.hours_left, each.left_to_spend),
            )
            for each in quotas
        ),
    )
    print_warnings(warning for each in quotas for warning in each.warnings)


def _budget(quota: QuotaView) -> str:
    budget = _hours_and_money(quota.max_hours, quota.max_spend)
    return budget and budget + (" in total" if quota.period is Period.TOTAL else f" a {quota.period}")


def _hours_and_money(hours: Numbers, money: PriceText) -> str:
    parts = [
        f"{spell_bytes(number)}-hours of {name}" if name in BYTE_DIMENSIONS else f"{number:.15g} {name}-hours"
        for name, number in hours.items()
    ]
    return ", ".join([*parts, *(f"{amount} {currency}" for currency, amount in money.items())])


@partnership_commands.command("set")
def set_partnership(
    name: PartnershipId,
    members: Annotated[
        list[str], Argument(metavar="MEMBER...", help="peer:NAME, project:NAME, user:NAME, or peers.")
    ],
    until: Annotated[str | None, Option(metavar="TIME", help="Later holds do not get its tariffs.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create a partnership, or replace its members. What is booked keeps its price."""
    with as_usage_error("MEMBER"):
        for member in members:
            require_subject(member, "members")
    end = typed_time(until, "--until")
    with connected(url, as_json) as client:
        partnership = client.put_partnership(name, {"members": members, "until": end})
    if as_json:
        print_json(partnership)
    else:
        _print_partnerships([partnership])


@partnership_commands.command("list")
def list_partnerships(url: Url = None, as_json: AsJson = False) -> None:
    """List your partnerships with this peer. An admin gets all."""
    with connected(url, as_json) as client:
        partnerships = list(client.partnerships())
    print_list(partnerships, as_json, _print_partnerships, "No partnerships.")


@partnership_commands.command("remove")
def remove_partnership(name: PartnershipId, url: Url = None, as_json: AsJson = False) -> None:
    """End a partnership. What is booked keeps its price."""
    with connected(url, as_json) as client:
        partnership = client.partnership(name)
        client.delete_partnership(name)
    if as_json:
        print_json(partnership)
    else:
        say(f"Removed partnership {name}.")


def _print_partnerships(partnerships: Sequence[PartnershipView]) -> None:
    print_table(
        ("Id", "Members", "Until"),
        ((each.id, ", ".join(each.members), each.until and moment(each.until)) for each in partnerships),
    )
    if any(each.until for each in partnerships):
        name_the_zone()
    print_warnings(warning for each in partnerships for warning in each.warnings)
