"""What must hold of a flexible plan. It shares no code with the planner that it checks."""

from math import ceil

from scheduler_svc.model.booking import number_of
from tests.simulation.arithmetic import by

BANDWIDTHS = {"lyon": 100, "nice": 30, "paris": 100}  # bytes a second

IN_ORDER = "steps keep their order"
STARTED_STAYS = "started steps stay"
NEVER_LATER = "never later"
HAS_A_PLACE = "every step has a place"


class Pipelines:
    """Each check yields (promise, detail) for what is wrong."""

    def __init__(self):
        self.workflows = {}  # by name
        self.moves = []  # (scheduling id, start) that a user has asked for, and not yet been granted
        self.mended = 0
        self._begun = {}  # by (scheduling id, generation): its coordinator's time when it was first logged

    def covers(self, record):
        return record.current.name in self.workflows

    def check(self, old, new):
        for generation in filter(None, (new.current, new.pending)):
            self._begun.setdefault((new.id, generation.number), new.updated_at)
        if old and old.current and old.current.number == new.current.number:
            return
        workflow = self.workflows[new.current.name]
        for detail in _out_of_order(workflow, new.current.bookings):
            yield IN_ORDER, f"{new.id}: {detail}"
        if not old or old.state != "confirmed":
            return
        was, now = old.current, new.current
        self.mended += bool(was.displaced)
        before, after = _places(old.standing()), _places(now.bookings)
        storage, lost = {each.id for each in workflow.storage}, _cannot_run(workflow, was)
        for name, (resource, start, end, instances) in before.items():
            stays = after[name] == (resource, start, after[name][2] if name in storage else end, instances)
            if start <= self._begun[new.id, now.number] and name not in lost and not stays:
                yield STARTED_STAYS, f"{new.id}: {name} went from {before[name]} to {after[name]}"
        may_wait = was.displaced and was.not_before is not None
        if now.end > was.end and not may_wait and not self.is_asked(old, new):
            yield NEVER_LATER, f"{new.id} was to end at {was.end}, and ends at {now.end}"

    def is_asked(self, old, new):
        """Whether a move that is under way accounts for every step that has another place."""
        before, after = _places(old.current.bookings), _places(new.current.bookings)
        steps = (step.id for step in self.workflows[new.current.name].steps)
        starts = [after[name][1] for name in steps if after[name] != before[name]]
        return any(key == new.id and all(each >= start for each in starts) for key, start in self.moves)

    def check_taken(self, share, eviction):
        """`share` is as it was before its owner took single steps from it."""
        for each in share.bookings:
            is_taken = each.generation == eviction.generation and number_of(each) in eviction.numbers
            if is_taken and each.start <= eviction.at:
                yield STARTED_STAYS, f"{each.id} was taken at {eviction.at}, and began at {each.start}"


def without_a_place(world):
    """At rest, a flexible plan is whole, or its user has been told when it ends."""
    pipelines = world.auditor.pipelines
    for books in world.auditor.books.values():
        for record in books.all_schedulings.values():
            if record.state in ("confirmed", "completed") and pipelines.covers(record):
                workflow = pipelines.workflows[record.current.name]
                names = {each.id for each in (*workflow.steps, *workflow.storage)}
                lacking = names - {each.step for each in record.standing()}
                if lacking and not (record.state == "confirmed" and record.current.notices):
                    yield HAS_A_PLACE, f"{record.id} is {record.state} without {sorted(lacking)}"


def taken(generation):
    """The steps and storage that have lost any of their instances."""
    return {each.step for each in generation.bookings if each.number in generation.displaced}


def _cannot_run(workflow, generation):
    """What was taken and what needs that. None of it has started, even if its time has come."""
    lost, steps = taken(generation), [step.id for step in workflow.steps]
    lost |= {name for each in workflow.storage if each.id in lost for name in each.used_by or steps}
    for step in workflow.steps:  # each comes after those that it follows
        if lost.intersection(step.after):
            lost.add(step.id)
    return lost


def _places(bookings):
    """By step: (resource, start, end, instances)."""
    return {
        name: (own[0].resource, own[0].start, own[0].end, sorted(each.instance for each in own))
        for name, own in by(lambda booking: booking.step, bookings).items()
    }


def _out_of_order(workflow, bookings):
    spots = {(each.step, each.resource, each.start, each.end) for each in bookings}
    if sorted(name for name, *_ in spots) != sorted(each.id for each in (*workflow.steps, *workflow.storage)):
        yield f"not every step has one place and time: {sorted(spots)}"
        return
    placed, steps = {each.step: each for each in bookings}, {step.id: step for step in workflow.steps}
    for name, step in steps.items():
        own = placed[name]
        if own.end - own.start != step.duration_s:
            yield f"{name} needs {step.duration_s} s, and has {own.end - own.start}"
        for first in (placed[each] for each in step.after):
            output = (steps[first.step].output or 0) * (first.owner != own.owner)
            ready = first.end + ceil(output / min(BANDWIDTHS[first.owner], BANDWIDTHS[own.owner]))
            if own.start < ready:
                yield f"{name} starts at {own.start}, and what it needs of {first.step} is there at {ready}"
    for storage in workflow.storage:
        own = placed[storage.id]
        for user in (placed[each] for each in storage.used_by or steps):
            if user.start < own.start or own.end < user.end:
                yield f"{user.step} runs from {user.start} to {user.end}, partly without {storage.id}"
