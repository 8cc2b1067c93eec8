"""Asking Nomad about a definition before it is stored."""

import asyncio
import contextlib
from collections.abc import Iterator

from scheduler_svc.backends.nomad.nomad import Down, Nomad, Rejected
from scheduler_svc.backends.nomad.specs import runner_spec, worker_spec
from scheduler_svc.backends.nomad.template import Template
from scheduler_svc.ledger.records.nomad import Task
from scheduler_svc.model.errors import Invalid
from scheduler_svc.settings import Settings

PATIENCE_S = 2


class Vetting:
    """While Nomad gives no answer, every definition passes, and a fault shows later as a failure."""

    def __init__(self, settings: Settings, nomad: Nomad, template: Template) -> None:
        self._settings = settings
        self._nomad = nomad
        self._template = template

    async def worker(self, provisioner_id: str, task: Task) -> None:
        with _verdict():
            async with asyncio.timeout(PATIENCE_S):
                await self._nomad.validate(worker_spec(self._settings, provisioner_id, task).job("trial"))

    async def runner(self, environment_id: str, task: Task) -> None:
        with _verdict():
            async with asyncio.timeout(PATIENCE_S):
                spec = runner_spec(self._settings, environment_id, task, await self._template.job())
                await self._nomad.validate(spec.job("trial"))


@contextlib.contextmanager
def _verdict() -> Iterator[None]:
    try:
        with contextlib.suppress(Down, TimeoutError):
            yield
    except Rejected as rejection:
        if rejection.invalid:
            raise Invalid(f"Nomad refuses the job: {rejection.text}") from None
