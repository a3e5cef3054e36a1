"""Messages of the subject bus."""

from __future__ import annotations

from typing import Any

from ._errors import Invalid
from ._modes import Bound, M, operation
from ._values import argument_json


def fields_json(value: object, fields: dict[str, Any]) -> Any:
    body = argument_json(value, fields)
    return {} if body is None else body


class Message(Bound[M]):
    """A message that was published on a subject. `message["celsius"]` is one of its `fields`."""

    def __init__(self, owner: Bound[M], data: dict[str, Any]) -> None:
        super().__init__(owner)
        self.subject: str = data["subject"]
        self.fields: dict[str, Any] = data["fields"]
        self.source: str = data["source"]
        self.seq: int = data["seq"]
        self.reply_to: str = data.get("reply", "")

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]

    def __repr__(self) -> str:
        return f"<Message {self.subject} {self.fields!r}>"

    @operation
    async def reply(self, value: object = None, /, **fields: Any) -> None:
        """Answers a request, with fields given as to `Node.publish`."""
        if not self.reply_to:
            raise Invalid(f"the message on {self.subject} asks for no reply")
        await self._ask("publish", subject=self.reply_to, body=fields_json(value, fields))
