"""`run`. The job starts from here, with the user's own credentials: the service never sees the command."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, NoReturn

import typer

from scheduler_svc.cli import jobs
from scheduler_svc.cli.options import SchedulingId, Url, connected
from scheduler_svc.cli.output import print_warnings, printable
from scheduler_svc.cli.watching import Occurrence, Progress, Timeout, typed_timeout
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.errors import Invalid, Refused
from scheduler_svc.model.scheduling import SchedulingView, State

POLL_S = 0.5
QUOTA_S = 15  # a namespace's quota is raised just after the start
_NEVER_STARTS = {"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"}


def run(
    scheduling_id: SchedulingId,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="It is given to no shell.")],
    step: Annotated[
        str | None, typer.Option(metavar="ID", help="Run in this step's part of the booking.")
    ] = None,
    image: Annotated[
        str | None, typer.Option("--image", metavar="IMAGE", help="The container's image, on Kubernetes.")
    ] = None,
    timeout: Timeout = None,
    occurrence: Occurrence = None,
    url: Url = None,
) -> None:
    """Wait for the start, run a command in the booking on Slurm or Kubernetes, and exit with its code.

    It calls your own srun or kubectl, so use it where they reach the cluster. Ctrl-C ends the job. It waits
    while the booking is pending, and if that is at risk, it warns and tries. With several reservations,
    choose one by --step, which is PEER/RES where steps share a booking.

    On Slurm, one task runs on each booked node, with all that is booked there, and with srun's input and
    output. Its time limit ends up to 90 s before the booking. srun's variables apply, so set SLURM_ACCOUNT if
    the booking is not for your default account.

    On Kubernetes, one pod runs with all that is booked on one node, and is deleted afterwards. It gets no
    input, and its log goes to standard output. At the booking's end the pod is removed, and the exit code is
    1. KUBECONFIG applies.
    """
    choose = partial(_choose, step=step, image=image, command=command)
    with connected(url, as_json=False) as client:
        wait = partial(client.wait, scheduling_id, occurrence=occurrence, on_change=Progress())
        timeout_s, began = typed_timeout(timeout), time.monotonic()
        if (known := client.scheduling(scheduling_id)).checkin_by or known.state is not State.CONFIRMED:
            # The check-in may be due before the chosen step starts.
            opened = wait(timeout=timeout_s, part=lambda each: choose(each) and _first(each.bookings))
            if opened.checkin_by:
                client.checkin(scheduling_id, occurrence=opened.bookings[0].occurrence)
            timeout_s = timeout_s and max(1, round(timeout_s - (time.monotonic() - began)))
        started = wait(timeout=timeout_s, part=choose)
    reservation = started.bookings
    if not jobs.has_way_in(reservation[0]):
        raise _cannot_run(f"{jobs.standing(reservation)} Its back end gives no way in")
    if jobs.is_at_risk(reservation):
        print_warnings([f"{jobs.standing(reservation)} The job may not start."])
    if jobs.on_slurm(reservation[0]):
        _run_on_slurm(reservation, command)
    raise typer.Exit(_run_on_kubernetes(reservation, image or "", command))


def _choose(
    scheduling: SchedulingView, step: str | None, image: str | None, command: list[str]
) -> list[BookingView]:
    """The bookings to run in. Whatever would fail at the start raises here, before the wait."""
    name = scheduling.scheduling_id
    own = [each for each in scheduling.bookings if step in (None, _part(each))]
    if not own:
        raise Invalid(f"{name} has no booking of its own for {step!r}: it has {_steps(scheduling.bookings)}")
    if not (found := jobs.reservations(own)):
        what, places = step or name, ", ".join(sorted({b.resource for b in own}))
        detail = (
            f"{what} has nothing left on Slurm or Kubernetes: {places} has no back end, or its time is over"
        )
        raise Refused(detail, code="no_backend")
    if len(found) > 1 and not step:
        steps = _steps([booking for each in found for booking in each])
        raise Invalid(f"{name} has {len(found)} reservations. Choose one with --step: {steps}")
    reservation = found[0]
    if jobs.on_slurm(reservation[0]):
        if image:
            raise Invalid(f"--image is for Kubernetes, and {reservation[0].resource} is on Slurm")
        if ":" in command:
            raise Invalid("srun would read the word `:` as the start of another job. Put it in a script")
        _require_program("srun", reservation)
    elif jobs.on_kubernetes(reservation[0]):
        if not image:
            raise Invalid(f"{reservation[0].resource} is on Kubernetes: name an image with --image")
        _require_program("kubectl", reservation)
    return reservation


def _first(bookings: Sequence[BookingView]) -> list[BookingView]:
    return [min(bookings, key=lambda each: each.start)]


def _steps(bookings: Sequence[BookingView]) -> str:
    return ", ".join(dict.fromkeys(map(_part, bookings)))


def _part(booking: BookingView) -> str:
    """What --step calls a booking: its step, or its resource if several steps share it."""
    return booking.step or booking.resource


def _require_program(program: str, reservation: jobs.Reservation) -> None:
    jobs.line_to_paste(reservation)  # which checks `access`
    if not shutil.which(program):
        raise _cannot_run(
            f"There is no `{program}` here. Run this where you submit to {reservation[0].resource}"
        )


def _run_on_slurm(reservation: jobs.Reservation, command: list[str]) -> NoReturn:
    """srun takes this process's place, so input, output, signals and the exit code are its own."""
    # Inside another job, srun would start a step of that job.
    env = {name: value for name, value in os.environ.items() if name not in ("SLURM_JOB_ID", "SLURM_JOBID")}
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and srun would inherit that
    os.execvpe("srun", ["srun", "--quit-on-interrupt", *jobs.slurm_options(reservation), "--", *command], env)


def _run_on_kubernetes(reservation: jobs.Reservation, image: str, command: list[str]) -> int:
    """The pod's log is followed, as attaching to it would miss its first output."""
    kubectl, pod = jobs.kubectl(reservation), f"run-{secrets.token_hex(4)}"
    words = [word.replace("$", "$$") for word in command]  # or Kubernetes would expand $(NAME)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        _create([*jobs.kubectl_run(reservation, pod, image), "--command", "--", *words])
        _await_state(kubectl, pod, "running", "terminated")
        if subprocess.run([*kubectl, "logs", "--follow", pod], check=False).returncode:
            print_warnings([f"The output of the pod {pod} could not be read to its end"])
        return int(_await_state(kubectl, pod, "terminated")["terminated"]["exitCode"])
    finally:
        delete = [*kubectl, "delete", "pod", pod, "--ignore-not-found", "--wait=false"]
        if (deleted := _call(delete)).returncode:
            print_warnings([f"The pod {pod} may be left: {deleted.stderr.strip()}"])


def _create(command: list[str]) -> None:
    give_up_at = time.monotonic() + QUOTA_S
    while (done := _call(command)).returncode:
        if (
            not re.search("exceeded quota|status unknown for quota", done.stderr)
            or time.monotonic() > give_up_at
        ):
            raise _cannot_run(f"kubectl could not start the pod: {done.stderr.strip()}")
        time.sleep(POLL_S)


def _await_state(kubectl: list[str], pod: str, *wanted: str) -> dict[str, Any]:
    """Returns the container's state. A running job outlasts a cluster that does not answer for a while."""
    told = None
    while True:
        done = _call([*kubectl, "get", "pod", pod, "--output=json"])
        if re.search(r"\((NotFound|Forbidden)\)", done.stderr):
            raise _cannot_run(f"The pod {pod} was removed, as happens at the end of its booking")
        status = {} if done.returncode else json.loads(done.stdout)["status"]
        state: dict[str, Any] = next((each["state"] for each in status.get("containerStatuses", ())), {})
        if state.keys() & wanted:
            return state
        cause = state.get("waiting") or status
        if status.get("phase") == "Failed" or cause.get("reason") in _NEVER_STARTS:
            raise _cannot_run(f"The pod {pod} has failed: {cause.get('message') or cause.get('reason')}")
        unmet = (
            each.get("message") for each in status.get("conditions", ()) if each["type"] == "PodScheduled"
        )
        if (why := next(unmet, None) or done.stderr.strip()) and why != told:
            told = why
            print(printable(f"The pod {pod} waits: {why}"), file=sys.stderr, flush=True)
        time.sleep(POLL_S)


def _call(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


def _cannot_run(detail: str) -> Refused:
    return Refused(detail, code="cannot_run")
