"""One round's clients, over however many Flower nodes there are."""

import re
import time
from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

from flwr.app import ConfigRecord, Message, Metadata, RecordDict
from flwr.app.message.message import make_message
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from fedlm_guard.messages import ASSIGNMENT, REPORT

POLL_SECONDS = 0.01
MOST_REPORTED = 64


class RoundGrid(Grid):
    """Shows a strategy one round's clients as if each were a node of its own.

    `nodes` maps each client to its node. In a simulation node ids are random, and clients share
    nodes. Through this grid any Flower strategy sees stable ids, and replies in their order.
    A request expires after `lifetime` seconds, so that a lagging node works on no stale round.
    """

    def __init__(
        self,
        grid: Grid,
        nodes: dict[int, int],
        assignment: dict[str, Any],
        lifetime: float | None = None,
    ) -> None:
        self._lifetime = lifetime
        self._grid = grid
        self._assignment = assignment
        self._client_at = {client: client for client in nodes}  # by the id that a strategy sees
        self._address_of: dict[str, int] = {}
        self.nodes = nodes
        self.invited: set[int] = set()
        self.reports: dict[int, dict[str, Any]] = {}

    def by_node(self) -> "RoundGrid":
        """The same round under the nodes' own ids. It shares `invited` and `reports`."""
        view = copy(self)
        view._client_at = {node: client for client, node in self.nodes.items()}
        return view

    def get_node_ids(self) -> Iterable[int]:
        return list(self._client_at)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        message_ids = []
        # Flower's sampling shuffles them without a seed.
        for message in sorted(messages, key=lambda message: message.metadata.dst_node_id):
            address = message.metadata.dst_node_id
            self.invited.add(client := self._client_at[address])
            metadata = copy(message.metadata)
            metadata.dst_node_id = self.nodes[client]
            metadata.ttl = self._lifetime or metadata.ttl
            # A copy of each config record, since a mod may edit it and nodes may share a process.
            configs = {k: ConfigRecord(dict(v)) for k, v in message.content.config_records.items()}
            configs[ASSIGNMENT] = ConfigRecord({"client": client, **self._assignment})
            content = RecordDict({**message.content, **configs})
            for message_id in self._grid.push_messages([make_message(metadata, content)]):
                self._address_of[message_id] = address
                message_ids.append(message_id)
        return message_ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._from_client(reply) for reply in self._grid.pull_messages(message_ids)]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.receive(self.push_messages(messages), timeout)

    def receive(self, message_ids: Iterable[str], timeout: float | None) -> list[Message]:
        waiting, began = set(message_ids), time.monotonic()
        deadline = began + (float("inf") if timeout is None else timeout)
        replies = []
        while waiting:
            arrived = list(self.pull_messages(waiting))
            if time.monotonic() > deadline:
                break
            if not arrived:
                time.sleep(min(1, POLL_SECONDS + (time.monotonic() - began) / 100))
            replies += arrived
            waiting -= {reply.metadata.reply_to_message_id for reply in arrived}
        return sorted(replies, key=lambda reply: reply.metadata.src_node_id)

    def _from_client(self, reply: Message) -> Message:
        old = reply.metadata
        address = self._address_of[old.reply_to_message_id]
        metadata = Metadata(
            run_id=old.run_id,
            message_id=old.message_id,
            src_node_id=address,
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
            report = reply.content.config_records[REPORT]
            self.reports[self._client_at[address]] = _plausible(report)
            del reply.content[REPORT]
        return make_message(metadata, reply.content)

    @property
    def run(self) -> Run:
        return self._grid.run

    def set_run(self, run: Run) -> None:
        self._grid.set_run(run)

    def create_message(self, *args: Any, **kwargs: Any) -> Message:
        return self._grid.create_message(*args, **kwargs)


def _plausible(report: Mapping[str, Any]) -> dict[str, Any]:
    """A real node can send anything, and must not write its own verdict into the records."""
    return {
        key: value
        for key, value in list(report.items())[:MOST_REPORTED]
        if (key == "device" and value in ("cpu", "cuda"))
        or (key == "attacking" and isinstance(value, bool))
        or (re.fullmatch(r"sanitizer\.[a-z.-]{1,40}", key) and isinstance(value, int))
    }
