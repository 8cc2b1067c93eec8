"""The check: whether a workflow fits and, if it does and the caller wishes, a hold on it."""

from msgspec import structs

from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckRequest, CheckResult, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.planning.graph import read_workflow
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.scheduling.checking.lookout import Lookout
from scheduler_svc.scheduling.checking.question import Question, resolve, within
from scheduler_svc.scheduling.holds import Holds, Order
from scheduler_svc.scheduling.keys import Key
from scheduler_svc.scheduling.schedulings import Schedulings
from scheduler_svc.scheduling.views import held_span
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
        layouts = await self.layouts(caller, request, workflow_id)
        question = await self.question(caller, request, layouts)
        record = (
            await self._schedulings.record(caller, request.scheduling_id) if request.scheduling_id else None
        )
        if request.hold:
            return await self.hold(Order(caller=caller, layouts=layouts, within=record, key=used), question)
        return await self.look(layouts, question, record)

    async def layouts(self, caller: Caller, request: CheckRequest, workflow_id: str | None) -> Layouts:
        if workflow_id is None:
            if request.workflow is None:
                raise Invalid("`workflow` is missing")
            return Layouts(read_workflow(request.workflow))
        if request.workflow is not None:
            raise Invalid("`workflow` cannot be given together with the id of a stored workflow")
        return await self._workflows.layouts(caller, workflow_id)

    async def question(self, caller: Caller, request: CheckRequest, layouts: Layouts) -> Question:
        return resolve(request, layouts.graph, caller, self._ledger.now(), self._settings)

    async def hold(self, order: Order, question: Question) -> CheckResult:
        return await self._holds.hold(order, within(question, self._ledger.peer_id, order.within))

    async def look(self, layouts: Layouts, question: Question, record: Scheduling | None) -> CheckResult:
        finding = await self._lookout.look(layouts, within(question, self._ledger.peer_id, record))
        assumed = finding.status is Status.UNKNOWN and self._settings.assume_available
        result = finding.result(question, available=assumed or finding.status is Status.AVAILABLE)
        return structs.replace(result, held=held_span(record)) if record else result
