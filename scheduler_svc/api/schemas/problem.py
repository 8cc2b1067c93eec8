"""The shape of `model.errors.Problem.document()`."""

from scheduler_svc.model.codec import Message


class Problem(Message, frozen=True):
    """An RFC 9457 problem. `code` is stable, `detail` is for people, and further fields may give facts."""

    title: str
    status: int
    code: str
    detail: str
