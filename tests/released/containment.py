"""Whether a JSON value of today has everything that the released one had."""

from tests.released.wording import says_the_same


def losses(released, today, place=""):
    """A sentence for each value that is gone or different. Objects may have gained fields."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from losses(value, today[key], f"{place}.{key}")
            else:
                yield f"{place}.{key} is gone: it was {value!r}"
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from losses(*pair, f"{place}[{index}]")
    elif isinstance(released, str) and isinstance(today, str) and says_the_same(released, today):
        return
    elif released != today or type(released) is not type(today):
        yield f"{place} was {released!r}, and is {today!r}"
