"""The load: clients that hold, confirm, change and cancel, and write down what they are told."""

import time
from collections import Counter
from datetime import UTC, datetime

import httpx

from tests.faults.audit import ABSENT, Told, seconds, span
from tests.sites import step

HOUR = 3600
REQUESTS_PER_HOUR = 8  # of the calendar: enough that many are refused, too few to fill it for good
CALL_TIMEOUT_S = 3
RETRY_AFTER_S = 0.25
THINK_S = 0.05


class Client:
    """One thread's worth. `numbers` is shared, and moves all clients through the calendar together."""

    def __init__(self, peers, numbers, origin, random):
        self.told = []
        self.counts = Counter()
        self.surprises = []
        self._peers = peers
        self._numbers = numbers
        self._origin = origin
        self._random = random

    def run(self, stop):
        with httpx.Client(timeout=CALL_TIMEOUT_S, trust_env=False) as self._http:
            while not stop.wait(THINK_S):
                self._play(next(self._numbers))

    def _play(self, number):
        random = self._random
        self._replicas = self._peers[random.choice(list(self._peers))]
        self._tries = random.choice([1, 2, 6])  # one who gives up leaves the service to tidy up alone
        owners = random.sample(list(self._peers), random.choice([1, 2, 2, 3]))
        told = Told(
            name=f"request-{number}",
            resources=[f"{owner}/gpu" for owner in owners],
            gpu=random.randint(1, 2),
            states={ABSENT, "expired"},
        )
        self.told.append(told)

        held = self._hold(told, self._window(number), when_possible=random.random() < 0.15)
        if not held or random.random() < 0.05:
            return
        booked = random.random() < 0.9 and self._confirm(told, seconds(held["hold_expires_at"]))
        if booked and told.not_before is None and random.random() < 0.4:
            self._change(told, self._window(number))
        if random.random() < 0.5:
            self._cancel(told)

    def _window(self, number):
        start = self._origin + HOUR * (number // REQUESTS_PER_HOUR + self._random.randrange(4))
        return start, start + HOUR * self._random.randint(1, 2)

    def _hold(self, told, window, when_possible):
        steps = [step(resource, {"gpu": told.gpu}) for resource in told.resources]
        body = {
            "workflow": {"name": told.name, "steps": steps},
            "start": _text(window[0]),
            "duration_s": window[1] - window[0],
            "when_possible": when_possible,
        }
        status, result, _ = self._call("POST", "/v1/check", body, {200}, key=f"hold-{told.name}")
        if status is None:
            return None
        if not result["available"]:
            told.states = {ABSENT}
            self.counts[f"holds refused as {result['status']}"] += 1
            return None
        told.scheduling_id, told.states = result["scheduling_id"], {"expired"}
        told.window, told.not_before = (span(result), window[0]) if when_possible else (window, None)
        self.counts["held"] += 1
        return result

    def _confirm(self, told, expires_at):
        path = f"/v1/schedulings/{told.scheduling_id}/confirm"
        status, reply, _ = self._call("POST", path, None, {200, 409}, key=f"confirm-{told.name}")
        if status is None:
            told.states.add("confirmed")
        elif status == 200:
            told.states = {"confirmed"}
            self.counts["confirmed"] += 1
        elif reply["code"] == "hold_expired" and time.time() >= expires_at:
            self.counts["confirmations too late"] += 1
        else:
            self.surprises.append(f"the hold {told.scheduling_id} was not honoured: {reply}")
        return status == 200

    def _change(self, told, window):
        body = {"start": _text(window[0]), "end": _text(window[1])}
        status, _, repeated = self._call("PATCH", f"/v1/schedulings/{told.scheduling_id}", body, {200, 409})
        if status == 200:
            told.window = window
            self.counts["changed"] += 1
        elif status is None or repeated:
            told.doubtful.add(window)
        else:
            self.counts["changes refused"] += 1

    def _cancel(self, told):
        status, _, _ = self._call("DELETE", f"/v1/schedulings/{told.scheduling_id}", None, {204})
        told.states.add("cancelled")
        if status:
            told.states.discard("confirmed")
            self.counts["cancelled"] += 1

    def _call(self, method, path, body, expected, key=None):
        """The status or None, the body, and whether an earlier try went unanswered."""
        headers = {"Idempotency-Key": key} if key else {}
        for tried in range(self._tries):
            url = self._random.choice(self._replicas).url + path
            try:
                response = self._http.request(method, url, json=body, headers=headers)
            except httpx.TransportError:
                pass
            else:
                if response.status_code in expected:
                    self.counts["calls answered on a retry"] += bool(tried)
                    return response.status_code, response.json() if response.content else None, bool(tried)
                if response.status_code not in (429, 503):
                    self.surprises.append(f"{method} {path} got {response.status_code} {response.text}")
                    break
            time.sleep(RETRY_AFTER_S)
        self.counts["calls given up"] += 1
        return None, None, True


def _text(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()
