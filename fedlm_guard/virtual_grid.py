"""Many virtual clients over however many Flower nodes there are."""

import time
from collections.abc import Iterable
from copy import copy
from itertools import cycle
from typing import Any

from flwr.app import ConfigRecord, Message, Metadata, RecordDict
from flwr.app.message.message import make_message
from flwr.serverapp import Grid
from flwr.supercore.run import Run

ASSIGNMENT = "assignment"  # record in a request: which client to be, and in which round
REPORT = "report"  # record in a reply: counts for the run folder, which no strategy sees
POLL_SECONDS = 0.05


class VirtualGrid(Grid):
    """Shows a strategy one round's clients as if each were a node of its own.

    `flwr run` starts two nodes unless told otherwise, and gives them random ids. Through this
    grid any Flower strategy sees stable client ids, and replies in their order.
    """

    def __init__(self, grid: Grid, clients: list[int], server_round: int) -> None:
        self._grid = grid
        self._clients = clients
        self._round = server_round
        self._client_of: dict[str, int] = {}
        self.reports: dict[int, dict[str, Any]] = {}

    def get_node_ids(self) -> Iterable[int]:
        return self._clients

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        while not (nodes := sorted(self._grid.get_node_ids())):
            time.sleep(POLL_SECONDS)  # The ServerApp often starts before any node.
        message_ids = []
        # Flower's sampling shuffles them without a seed.
        in_order = sorted(messages, key=lambda message: message.metadata.dst_node_id)
        for message, node in zip(in_order, cycle(nodes)):
            client = message.metadata.dst_node_id
            assignment = ConfigRecord({"client": client, "round": self._round})
            metadata = copy(message.metadata)
            metadata.dst_node_id = node
            content = RecordDict({**message.content, ASSIGNMENT: assignment})
            for message_id in self._grid.push_messages([make_message(metadata, content)]):
                self._client_of[message_id] = client
                message_ids.append(message_id)
        return message_ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._from_client(reply) for reply in self._grid.pull_messages(message_ids)]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        waiting = set(self.push_messages(messages))
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        replies = []
        while waiting:
            arrived = list(self.pull_messages(waiting))
            if time.monotonic() > deadline:
                break
            if not arrived:
                time.sleep(POLL_SECONDS)
            replies += arrived
            waiting -= {reply.metadata.reply_to_message_id for reply in arrived}
        return sorted(replies, key=lambda reply: reply.metadata.src_node_id)

    def _from_client(self, reply: Message) -> Message:
        old = reply.metadata
        client = self._client_of[old.reply_to_message_id]
        metadata = Metadata(
            run_id=old.run_id,
            message_id=old.message_id,
            src_node_id=client,
            dst_node_id=old.dst_node_id,
            reply_to_message_id=old.reply_to_message_id,
            group_id=old.group_id,
            created_at=old.created_at,
            ttl=old.ttl,
            message_type=old.message_type,
        )
        if reply.has_error():
            return make_message(metadata, error=reply.error)
        if REPORT in reply.content.config_records:
            self.reports[client] = dict(reply.content.config_records[REPORT])
            del reply.content[REPORT]
        return make_message(metadata, reply.content)

    @property
    def run(self) -> Run:
        return self._grid.run

    def set_run(self, run: Run) -> None:
        self._grid.set_run(run)

    def create_message(self, *args: Any, **kwargs: Any) -> Message:
        return self._grid.create_message(*args, **kwargs)
