"""Where events are sent. Only admins see or set that."""

from litestar import Response, delete, get, put

from scheduler_svc.api.hooks import Body, CurrentPeer, IfMatch, Paged, PathId, admin_only
from scheduler_svc.api.requests import put_response
from scheduler_svc.model.notification import Notification, NotificationView
from scheduler_svc.model.page import Page


@put("/v1/notifications/{id:str}", guards=[admin_only])
async def put_notification(
    peer: CurrentPeer, id: PathId, data: Body[Notification], precondition: IfMatch
) -> Response[NotificationView]:
    """Send a project's or a user's events by mail, to a chat or to a webhook."""
    return put_response(*await peer.notifications.put(id, data, precondition))


@get("/v1/notifications/{id:str}", guards=[admin_only])
async def get_notification(peer: CurrentPeer, id: PathId) -> NotificationView:
    """A notification without its address, and how its delivery stands."""
    return await peer.notifications.get(id)


@delete("/v1/notifications/{id:str}", guards=[admin_only])
async def delete_notification(peer: CurrentPeer, id: PathId, precondition: IfMatch) -> None:
    """Stop sending, and drop the messages that wait."""
    await peer.notifications.delete(id, precondition)


@get("/v1/notifications", guards=[admin_only])
async def list_notifications(peer: CurrentPeer, params: Paged) -> Page[NotificationView]:
    """This peer's notifications, without their addresses."""
    return await peer.notifications.list(params)
