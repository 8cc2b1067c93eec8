"""Times, windows and amounts as the commands print them, in the user's zone."""

from datetime import datetime

from scheduler_svc.cli.output import local_zone, say, zone_name
from scheduler_svc.client.wording import spell_length, spell_moment
from scheduler_svc.model.quantities import Numbers, spell_number


def moment(time: datetime | None, beside: datetime | None = None) -> str:
    return spell_moment(time, local_zone(), beside) if time else "open"


def span(start: datetime, end: datetime | None) -> tuple[str, str]:
    """The two cells of a table."""
    return moment(start), moment(end, start)


def window(start: datetime, end: datetime | None) -> str:
    if end is None:
        return f"from {moment(start)} {zone_name()}, with no end"
    length = spell_length((end - start).total_seconds())
    return f"{moment(start)} to {moment(end, start)} {zone_name()} ({length})"


def amounts(numbers: Numbers) -> str:
    return ", ".join(spell_number(*each) for each in numbers.items())


def name_the_zone() -> None:
    say(f"Times are in {zone_name()}.")
