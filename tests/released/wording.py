"""The messages that are worded differently today, each as a change to the released text."""

import re

from scheduler_svc.model.time import spell_length

_LENGTH = re.compile(r"(plan takes|window of|limit is|asks for|more than) (\d+) s\b")
_ADVICE = re.compile(
    r"(unknown field `\w+`|enum value '\w+')\. (Did you mean|The fields are|The choices are) .*"
    r"|(`instance`: \S+ has no instance \w+|`resource`: there is no resource \w+ on \w+): it has .*"
)
_TOO_LONG = re.compile(r"Expected `\w+` <= 316224000(\.0)?")
_IN_SECONDS = ". It is a plain number of seconds, as in 7200"
_BUFFER = re.compile(r"A buffer of .+ on (\S+) would run into later bookings")
_NO_PLANNER = re.compile(r"(?<=is unknown: )there is no fresh planner of the peer \S+")
_NO_PEER = re.compile(r"(?<=is unknown: )no such peer is known\. The peers are .*")
_REPLACED = {
    "A quota needs `max_concurrent`, `max_duration_s` or `max_priority`": (
        "A quota needs `max_concurrent`, `max_duration_s` or `max_priority`, "
        "or else `max_advance_s`, `max_hours` or `max_spend`"
    ),
    "A change needs `start` or `end`": (
        "A change needs `start` or `end`, or else `demand`, `nodes` or `copies`"
    ),
    "A series cannot be changed. Cancel an occurrence, and book it anew": (
        "A series is changed one occurrence at a time. Give `occurrence`"
    ),
}


def says_the_same(released, today):
    if _REPLACED.get(released) == today:
        return True
    if _NO_PEER.search(today):
        return _NO_PLANNER.sub("", released) == _NO_PEER.sub("", today)
    released = _LENGTH.sub(lambda found: f"{found[1]} {spell_length(int(found[2]))}", released)
    released = _TOO_LONG.sub("A length is in seconds, and at most 10 years", released)
    today = _ADVICE.sub(lambda found: found[1] or found[3], today.removesuffix(_IN_SECONDS))
    return released == _BUFFER.sub(r"\1 would be below what is booked", today)
