"""A Flower `Grid` that calls a ClientApp directly."""

from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid
from flwr.supercore.run import Run


class InlineGrid(Grid):
    """A node for each context. Each pull handles one message, so a caller can keep a deadline."""

    simulated = True

    def __init__(self, app: ClientApp, contexts: Iterable[Context]) -> None:
        self._app = app
        self._contexts = {context.node_id: context for context in contexts}
        self._run = Run.create_empty(next(iter(self._contexts.values())).run_id)
        self._waiting: dict[str, Message] = {}

    def get_node_ids(self) -> Iterable[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        pushed = {str(uuid4()): message for message in messages}
        for message_id, message in pushed.items():
            message.metadata.__dict__["_message_id"] = message_id  # as Flower's own grids do
        self._waiting |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        wanted = set(message_ids)
        for message_id in self._waiting:
            if message_id in wanted:
                return [self._handle(self._waiting.pop(message_id))]
        return []

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return [reply for i in self.push_messages(messages) for reply in self.pull_messages([i])]

    def _handle(self, message: Message) -> Message:
        try:
            return self._app(message, self._contexts[message.metadata.dst_node_id])
        except Exception as error:  # On Ray too, a client's failure is only its reply.
            reason = f"{type(error).__name__}: {error}"
            return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)

    @property
    def run(self) -> Run:
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run

    def create_message(self, *args: Any, **kwargs: Any) -> Message:
        raise NotImplementedError("Flower has deprecated this method; construct a Message.")
