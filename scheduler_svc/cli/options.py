"""What all client commands share: their options, and the client that these lead to."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from scheduler_svc.cli.output import errors_as_json, local_zone
from scheduler_svc.client import Client, Invalid
from scheduler_svc.client.typed import is_ago, read_length, read_time
from scheduler_svc.model import limits
from scheduler_svc.model.codec import convert
from scheduler_svc.model.quantities import Quantities, to_amounts
from scheduler_svc.model.selector import Where, parse_where

Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="The peer to ask. Default: SCHEDULER_URL, else port 8700 here."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with times in UTC.")]
SchedulingId = Annotated[str, typer.Argument(metavar="ID", help="The scheduling's id.")]
Cron = Annotated[
    str | None, typer.Option(metavar="RULE", help="Repeat at each match, as in '0 22 * * mon-fri'.")
]
Timezone = Annotated[str | None, typer.Option(metavar="ZONE", help="The rule's IANA zone. Default: yours.")]
Count = Annotated[
    int | None, typer.Option(min=1, max=limits.OCCURRENCES, metavar="N", help="With --cron: how often.")
]


_project: ContextVar[str | None] = ContextVar("project", default=None)


@cache
def _project_option() -> Any:
    """Typer builds options only from a function's signature, so this takes one from an empty command."""

    def carrier(
        project: Annotated[
            str | None,
            typer.Option(
                metavar="NAME", help="Which of your projects to act for. Default: SCHEDULER_PROJECT."
            ),
        ] = None,
    ) -> None: ...

    program = typer.Typer(add_completion=False)
    program.command()(carrier)
    return typer.main.get_command(program).params[0]


class StrictCommand(TyperCommand):
    """Refuses a flag that takes one value and is given twice, where the last would silently win.

    It also gives `--project` to each command that has `--url`, and passes it on to `connected`.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        flags = {flag for parameter in self.params for flag in parameter.opts}
        self._takes_project = "--url" in flags and "--project" not in flags
        if self._takes_project:
            self.params.append(_project_option())

    def invoke(self, ctx: Any) -> Any:
        _project.set(ctx.params.pop("project") if self._takes_project else None)
        return super().invoke(ctx)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(given).items():
            harmless = getattr(flag, "is_flag", False) and not flag.secondary_opts
            if times > 1 and not flag.multiple and not harmless:
                raise typer.BadParameter(
                    "It is given twice, and takes one value", ctx, param_hint=" / ".join(flag.opts)
                )
        return super().parse_args(ctx, args)


def make_strict(program: typer.Typer) -> None:
    for command in program.registered_commands:
        command.cls = StrictCommand
    for group in program.registered_groups:
        if group.typer_instance:
            make_strict(group.typer_instance)


@contextmanager
def connected(
    url: str | None, as_json: bool, token: str | None = None, project: str | None = None
) -> Iterator[Client]:
    with errors_as_json(as_json), Client(url, token, project=project or _project.get()) as client:
        yield client


@contextmanager
def as_usage_error(option: str) -> Iterator[None]:
    """Make a bad value a usage error that names its option."""
    try:
        yield
    except Invalid as problem:
        raise typer.BadParameter(problem.detail, param_hint=option) from None


def typed_time(
    text: str | None, option: str, after: datetime | None = None, day_of: datetime | None = None
) -> datetime | None:
    with as_usage_error(option):
        return None if text is None else read_time(text, datetime.now(UTC), local_zone(), after, day_of)


def typed_period(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """A relative --to counts from --from, unless that is in the past: `-7d` to `+7d` lies around now."""
    start = typed_time(since, "--from")
    return start, typed_time(until, "--to", after=None if is_ago(since or "") else start)


def typed_length(text: str | None, option: str) -> int | None:
    with as_usage_error(option):
        return None if text is None else read_length(text)


def typed_amounts(
    flags: Mapping[str, Any], others: Sequence[str] | None, option: str, field: str
) -> Quantities:
    """The amounts given by --cpu, --memory, --gpu and --storage, and by the NAME=AMOUNT pairs of `option`."""
    named = [f"{key}={flags[key]}" for key in ("cpu", "memory", "gpu", "storage") if flags[key] is not None]
    with as_usage_error("an amount"):
        amounts = convert(typed_pairs([*named, *(others or ())], option, "NAME=AMOUNT"), Quantities)
        to_amounts(amounts, field)
    return amounts


def typed_where(texts: Sequence[str] | None) -> Where:
    with as_usage_error("--where"):
        return parse_where(texts or (), "in quotes as 'LABEL>=AMOUNT'")


def typed_pairs(
    texts: Sequence[str] | None, option: str, form: str, default_name: str | None = None
) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        given, _, value = text.rpartition("=")
        name = given.strip() or default_name
        if not name:
            raise typer.BadParameter(f"Write it as {form}: got {text!r}", param_hint=option)
        if name in pairs:
            raise typer.BadParameter(f"{name!r} is given twice", param_hint=option)
        pairs[name] = value.strip()
    return pairs


def typed_verbatim(texts: Sequence[str] | None, option: str, form: str) -> dict[str, str]:
    """Pairs whose values are kept as they are typed, with any spaces and `=` in them."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (equals and (name := name.strip())):
            raise typer.BadParameter(f"Write it as {form}: got {text!r}", param_hint=option)
        if name in pairs:
            raise typer.BadParameter(f"{name!r} is given twice", param_hint=option)
        pairs[name] = value
    return pairs
