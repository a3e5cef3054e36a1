"""Mailboxes, which keep messages for programs that are not always there."""

from __future__ import annotations

from typing import Any

from ._connection import Request
from ._handles import Repeat
from ._modes import Bound, M, operation
from ._space import Claimed, Kind
from ._values import conditions, duration, tuples_json, type_name, wait_time


class Delivery(Claimed[M]):
    """A mailbox's message. Leaving `with` removes it, and an exception gives it back.

    `subscription` names the one that delivered it, and is "" if it was sent.
    """

    def __init__(self, owner: Bound[M], request: Request, data: Any, mailbox: str) -> None:
        super().__init__(owner, request, data, {"mailbox": mailbox})
        self.subscription: str = data.get("subscription", "")

    @operation
    async def ack(self) -> None:
        """Removes the message. It raises LeaseLost if the message had gone back."""
        await self._settle("ackMessage")

    async def _exit(self, exception: BaseException | None) -> None:
        await (self._give_back() if exception or self._settled else self._settle("ackMessage"))


class Mailbox(Bound[M]):
    """A named queue in the store. Each message goes to one reader, until it is acknowledged."""

    def __init__(self, owner: Bound[M], name: str) -> None:
        super().__init__(owner)
        self.name = name

    @operation
    async def create(self, *, lease: float | None = None, capacity: int | None = None) -> None:
        """Makes the mailbox, or renews it. With no lease it lasts for good."""
        await self._ask("putMailbox", mailbox=self.name, lease=duration(lease), capacity=capacity)

    @operation
    async def delete(self) -> None:
        await self._ask("deleteMailbox", mailbox=self.name)

    @operation
    async def info(self) -> dict[str, Any]:
        """Counts its messages and readers, and lists its subscriptions."""
        return dict(await self._ask("getMailbox", mailbox=self.name))

    @operation
    async def send(self, /, *tuples: object, **fields: Any) -> None:
        """Stores messages, which are given as to `Space.write`."""
        await self._ask("sendMessages", mailbox=self.name, body=tuples_json(tuples, fields))

    async def _receive(self, timeout: float | None) -> Delivery[M]:
        params = {"mailbox": self.name, "wait": wait_time(timeout)}
        request, data = await self._connection.open(self._mode, "receiveMessage", params)
        return Delivery(self, request, data, self.name)

    @operation
    async def receive(self, timeout: float | None = None) -> Delivery[M]:
        """Returns the oldest message. If none comes in time, it raises NoMatch."""
        return await self._receive(timeout)

    def messages(self) -> Repeat[Delivery[M], M]:
        """Receives one message after another, for ever."""
        return Repeat(self, lambda: self._receive(None))

    @operation
    async def subscribe(
        self,
        name: str,
        kind: Kind = None,
        *where: str,
        space: str | None = None,
        events: str | None = None,
        subject: str | None = None,
    ) -> None:
        """Fills it from lookup, a `space`, a service's `events`, or a `subject` of the bus."""
        feed = {"type": type_name(kind), "where": conditions(where), "space": space}
        feed |= {"events": events, "subject": subject}
        await self._ask("putSubscription", mailbox=self.name, subscription=name, body=feed)

    @operation
    async def unsubscribe(self, name: str) -> None:
        await self._ask("deleteSubscription", mailbox=self.name, subscription=name)
