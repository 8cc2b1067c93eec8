"""The check: whether a workflow fits and, if it does and the caller wishes, a hold on it."""

from msgspec import Struct, structs

from scheduler_svc.coordinator.checking.lookout import Lookout
from scheduler_svc.coordinator.checking.question import Question, resolve, within
from scheduler_svc.coordinator.hold import Holds, Order
from scheduler_svc.coordinator.idempotency import Key
from scheduler_svc.coordinator.schedulings import Schedulings
from scheduler_svc.coordinator.views import held_span
from scheduler_svc.coordinator.workflows import Workflows
from scheduler_svc.ledger.log import Ledger
from scheduler_svc.ledger.records.scheduling import Scheduling
from scheduler_svc.model import limits
from scheduler_svc.model.caller import Caller
from scheduler_svc.model.check import CheckRequest, CheckResult, Status
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.workflow import Workflow
from scheduler_svc.planning.plan import Layouts
from scheduler_svc.pool import Evaluation, Gone, Pool
from scheduler_svc.settings import Settings

CRON_UNITS = 4  # of weight for finding each match


class Checks(Struct, frozen=True):
    ledger: Ledger
    workflows: Workflows
    schedulings: Schedulings
    lookout: Lookout
    holds: Holds
    pool: Pool
    settings: Settings

    async def check(
        self,
        caller: Caller,
        request: CheckRequest,
        workflow_id: str | None = None,
        key: str | None = None,
        gone: Gone | None = None,
    ) -> CheckResult:
        used = Key.of(caller, key, "check", workflow_id, request)
        if used and (reply := used.reply(self.ledger.state, self.ledger.now())):
            return reply
        with self.pool.evaluation(gone) as evaluation:
            layouts = await self.workflows.layouts(
                evaluation, await self.workflow(caller, request, workflow_id)
            )
            question = await self.question(evaluation, caller, request, layouts)
            record = (
                await self.schedulings.record(caller, request.scheduling_id)
                if request.scheduling_id
                else None
            )
            if not request.hold:
                return await self.look(evaluation, layouts, question, record)
            order = Order(caller=caller, evaluation=evaluation, layouts=layouts, within=record, key=used)
            return await self.holds.hold(order, question)

    async def workflow(self, caller: Caller, request: CheckRequest, workflow_id: str | None) -> Workflow:
        if workflow_id is None:
            if request.workflow is None:
                raise Invalid("`workflow` is missing")
            return request.workflow
        if request.workflow is not None:
            raise Invalid("`workflow` cannot be given together with the id of a stored workflow")
        return await self.workflows.stored(caller, workflow_id)

    async def question(
        self, evaluation: Evaluation, caller: Caller, request: CheckRequest, layouts: Layouts
    ) -> Question:
        if request.cron:
            evaluation.weigh(CRON_UNITS * (request.count or limits.OCCURRENCES))
        return await evaluation.run(resolve, request, layouts.graph, caller, self.ledger.now(), self.settings)

    async def look(
        self, evaluation: Evaluation, layouts: Layouts, question: Question, record: Scheduling | None
    ) -> CheckResult:
        finding = await self.lookout.look(evaluation, layouts, within(question, self.ledger.peer_id, record))
        assumed = finding.status is Status.UNKNOWN and self.settings.assume_available
        result = await evaluation.run(finding.result, question, assumed or finding.status is Status.AVAILABLE)
        return structs.replace(result, held=held_span(record)) if record else result
