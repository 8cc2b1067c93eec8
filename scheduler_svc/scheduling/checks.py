"""The check: whether a workflow fits and, if it does and the caller wishes, a hold on it."""

from msgspec import structs

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckRequest, CheckResult, Span, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.scheduling import State
from scheduler_svc.model.time import to_end, to_time
from scheduler_svc.planning.graph import read_workflow
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.scheduling.checking.lookout import Lookout
from scheduler_svc.scheduling.checking.question import resolve
from scheduler_svc.scheduling.holds import Holds
from scheduler_svc.scheduling.keys import Key
from scheduler_svc.scheduling.schedulings import Schedulings, require_held
from scheduler_svc.scheduling.workflows import Workflows
from scheduler_svc.settings import Settings


class Checks:
    def __init__(
        self,
        ledger: Ledger,
        workflows: Workflows,
        schedulings: Schedulings,
        lookout: Lookout,
        holds: Holds,
        settings: Settings,
    ) -> None:
        self._ledger = ledger
        self._workflows = workflows
        self._schedulings = schedulings
        self._lookout = lookout
        self._holds = holds
        self._settings = settings

    async def check(
        self, caller: Caller, request: CheckRequest, workflow_id: str | None = None, key: str | None = None
    ) -> CheckResult:
        used = Key.of(caller, key, "check", workflow_id, request)
        if used and (reply := used.reply(self._ledger.state, self._ledger.now())):
            return reply
        layouts = await self._layouts(caller, request, workflow_id)
        question = resolve(request, layouts.graph, caller, self._ledger.now(), self._settings)
        held = await self._held(caller, request) if request.scheduling_id else None
        if request.hold:
            return await self._holds.hold(caller, layouts, question, request.scheduling_id, used, held)

        finding = await self._lookout.look(layouts, question)
        assumed = finding.status is Status.UNKNOWN and self._settings.assume_available
        result = finding.result(question, available=assumed or finding.status is Status.AVAILABLE)
        return structs.replace(result, held=held) if held else result

    async def _layouts(self, caller: Caller, request: CheckRequest, workflow_id: str | None) -> Layouts:
        if workflow_id is None:
            if request.workflow is None:
                raise Invalid("`workflow` is missing")
            return Layouts(read_workflow(request.workflow))
        if request.workflow is not None:
            raise Invalid("`workflow` cannot be given together with the id of a stored workflow")
        return await self._workflows.layouts(caller, workflow_id)

    async def _held(self, caller: Caller, request: CheckRequest) -> Span | None:
        """The window of the hold that is being checked again."""
        record = await self._schedulings.record(caller, request.scheduling_id or "")
        if request.hold:
            require_held(record)
        attempt = record.attempt
        return (
            Span(start=to_time(attempt.start), end=to_end(attempt.end))
            if record.state is State.HELD
            else None
        )
