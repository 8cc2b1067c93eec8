"""A schemathesis hook that points most requests at things that exist."""

import os
from random import Random

import schemathesis

random = Random(1)


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.query, dict) and "wait_s" in case.query:
        case.query["wait_s"] = 0.01
    if case.headers and random.random() < 0.9:
        case.headers.pop("X-Project", None)  # a random project gets only 403
    if case.method.upper() == "DELETE" or random.random() < 0.25:
        return
    if "id" in (case.path_parameters or {}):
        case.path_parameters["id"] = os.environ["KNOWN_SCHEDULING"] if "schedulings" in case.path else "known"
    _rename(case.body)


def _rename(value):
    if isinstance(value, dict) and "resource" in value:
        value["resource"] = "lyon/other"
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _rename(inner)
