"""The round that every strategy shares: validate, screen, weigh, clip, combine, add noise."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from logging import INFO, WARNING
from typing import Annotated, Any, ClassVar, Literal, Unpack, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg as FlowerFedAvg
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, validate_call
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from strategies import kernels
from strategies.chunks import Chunk, Round, Values, single_threaded_blas
from strategies.kernels import Floats
from strategies.layout import Layout, MalformedReply, Tensors
from strategies.replies import believe, merge_metrics, read_arrays, read_metrics
from strategies.statistics import InnerProducts, Statistic
from strategies.updates import Updates

MergeMetrics = Callable[[list[RecordDict], str], MetricRecord]
ClipNorm = Annotated[float, Field(gt=0)] | Literal["median"] | None
NoiseScale = Annotated[float, Field(ge=0, allow_inf_nan=False)]
checked = validate_call(config={"extra": "forbid"})  # holds a constructor to its annotations


class Options(TypedDict, total=False):
    """The keywords that every strategy takes: those of Flower's FedAvg, then the shared steps'."""

    fraction_train: float
    fraction_evaluate: float
    min_train_nodes: int
    min_evaluate_nodes: int
    min_available_nodes: int
    weighted_by_key: str
    arrayrecord_key: str
    configrecord_key: str
    train_metrics_aggr_fn: MergeMetrics | None
    evaluate_metrics_aggr_fn: MergeMetrics | None
    clip_norm: ClipNorm
    noise_std: NoiseScale
    max_count_ratio: Annotated[float, Field(ge=1)]
    seed: NonNegativeInt | None
    device: str | None


@dataclass(frozen=True)
class Verdict:
    """What became of one client: a screen *rejects* an update; an unusable reply is *dropped*."""

    status: Literal["accepted", "rejected", "dropped", "unused"]
    reason: str
    norm: float | None = None
    weight: float = 0.0  # the factor of its update in the step, clipping included


class RobustStrategy(FlowerFedAvg):
    """Flower's FedAvg sampling with a hardened aggregation. A defence overrides single steps.

    `clip_norm` (a number or "median") and `noise_std` add clipping and noise after any screen.
    Row counts above `max_count_ratio` times the median are not believed. Noise and projections
    come from the operating system's entropy unless a `seed` is given. A torch `device`, such as
    "cuda", takes over the arithmetic from NumPy.

    After each round, `verdicts` maps each node id to its `Verdict`, and `skipped` says why the
    model was left as it was, if it was. What a defence remembers belongs in `history`.
    """

    pairwise: ClassVar[bool] = False  # whether a step reads distances or cosines

    @checked
    def __init__(self, **options: Unpack[Options]) -> None:
        self.clip_norm = options.pop("clip_norm", None)
        self.noise_std = options.pop("noise_std", 0.0)
        self.max_count_ratio = options.pop("max_count_ratio", 10.0)
        self.device = options.pop("device", None)
        self._entropy = cast(int, np.random.SeedSequence(options.pop("seed", None)).entropy)
        super().__init__(**options)  # type: ignore[misc]  # only Flower's keys are left
        self.verdicts: dict[int, Verdict] = {}
        self.skipped: str | None = None
        self.history: dict[str, NDArray[Any]] = {}
        self._layout: Layout | None = None
        self._invited: list[int] = []

    def min_replies(self) -> int:
        """The fewest valid replies for which the rule is defined."""
        return 1

    def statistics(self, round_: Round) -> dict[str, Statistic]:
        """What else to measure in the first pass, for `Updates.measured`."""
        return {}

    def screen(self, updates: Updates) -> dict[int, str]:
        """The rows of `updates` to reject, each with its reason."""
        return {}

    def weigh(self, kept: Updates) -> Floats:
        """Relative weights in the mean."""
        return np.ones(len(kept))

    def remarks(self, kept: Updates) -> dict[int, str]:
        """What the verdicts on rows of `kept` should add, such as why a weight is low."""
        return {}

    def clip_bound(self, kept: Updates) -> float:
        if self.clip_norm == "median":
            return float(np.median(kept.norms))
        return self.clip_norm or np.inf

    def combine(self, chunk: Chunk, coefficients: Values) -> Values:
        """One chunk of the step. `coefficients` are the weights, clipping included."""
        return coefficients @ chunk.updates

    def noise(self, kept: Updates) -> float:
        """The standard deviation of the noise on each new weight."""
        return self.noise_std

    def secret(self, server_round: int = 0) -> np.random.SeedSequence:
        """Randomness for one round or, by default, for the whole run."""
        return np.random.SeedSequence(self._entropy, spawn_key=(server_round,))

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """All that a new strategy needs to go on from here. It holds the secret."""
        return {**self.history, "secret": np.frombuffer(str(self._entropy).encode(), np.uint8)}

    def load_state_dict(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.history = dict(state)
        self._entropy = int(self.history.pop("secret").tobytes())

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._layout = Layout(arrays)
        messages = list(super().configure_train(server_round, arrays, config, grid))
        self._invited = [message.metadata.dst_node_id for message in messages]
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        if self._layout is None:
            raise RuntimeError("Call configure_train first: updates need the global weights.")
        self.verdicts = dict.fromkeys(self._invited, Verdict("dropped", "no reply in time"))
        self.skipped = None
        with single_threaded_blas():
            result = self._aggregate(server_round, self._layout, replies)
        for client, verdict in self.verdicts.items():
            if verdict.status in ("rejected", "dropped"):
                log(INFO, "\t> Node %d %s: %s", client, verdict.status, verdict.reason)
        if self.skipped:
            log(WARNING, "Round %d leaves the model as it was: %s", server_round, self.skipped)
        return result

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        records = []
        for reply in replies:
            try:
                records.append(read_metrics(reply, self.weighted_by_key))
            except MalformedReply as problem:
                log(INFO, "\t> Node %d dropped: %s", reply.metadata.src_node_id, problem)
        if not records:
            return None
        counts = believe(records, self.weighted_by_key, self.max_count_ratio)
        return merge_metrics(records, counts, self.weighted_by_key, self.evaluate_metrics_aggr_fn)

    def _aggregate(
        self, server_round: int, layout: Layout, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        updates, tensors, metrics = self._measure(layout, replies)
        if len(updates) < self.min_replies():
            self.skipped = (
                f"{type(self).__name__} needs {self.min_replies()} valid replies, "
                f"and got {len(updates)}"
            )
            self._record(updates, "unused", dict.fromkeys(range(len(updates)), self.skipped))
            return None, None

        rejections = self.screen(updates)
        self._record(updates, "rejected", rejections)
        kept = updates.select(np.setdiff1d(np.arange(len(updates)), list(rejections)))
        if not kept:
            self.skipped = "the screen rejected every update"
            return None, None

        bound, weights, norms = self.clip_bound(kept), self.weigh(kept), kept.norms
        shrink = np.divide(bound, norms, out=np.ones(len(kept)), where=norms > bound)
        coefficients = shrink * weights / weights.sum()
        clients, remarks = kept.clients.tolist(), self.remarks(kept)
        for row, client in enumerate(clients):
            reason = f"clipped to norm {bound:.4g}" if shrink[row] < 1 else "passed"
            if kept.counts[row] < (claim := cast(float, metrics[client][self.weighted_by_key])):
                reason += f"; claims {claim} rows, counted as {kept.counts[row]:g}"
            if row in remarks:
                reason += f"; {remarks[row]}"
            self.verdicts[client] = Verdict(
                "accepted", reason, float(norms[row]), float(coefficients[row])
            )

        factors = coefficients.astype(layout.dtype)
        arrays = kernels.advance(
            Round(layout, [tensors[client] for client in clients], self.device),
            lambda chunk: self.combine(chunk, chunk.put(factors)),
            self.noise(kept),
            self.secret(server_round),
        )
        records = [metrics[client] for client in clients]
        return arrays, merge_metrics(
            records, kept.counts, self.weighted_by_key, self.train_metrics_aggr_fn
        )

    def _measure(
        self, layout: Layout, replies: Iterable[Message]
    ) -> tuple[Updates, dict[int, Tensors], dict[int, MetricRecord]]:
        """Drop what is unusable, and take the statistics of the rest."""
        tensors: dict[int, Tensors] = {}
        metrics: dict[int, MetricRecord] = {}
        # Sorted, so that the order of arrival changes neither a sum nor a tie.
        for reply in sorted(replies, key=lambda reply: reply.metadata.src_node_id):
            client = reply.metadata.src_node_id
            if client in tensors:
                continue  # one vote for each node
            try:
                metrics[client] = read_metrics(reply, self.weighted_by_key)
                tensors[client] = layout.read(read_arrays(reply))
            except MalformedReply as problem:
                self.verdicts[client] = Verdict("dropped", str(problem))

        while tensors:  # again after a drop, since a statistic may mix the clients
            round_ = Round(layout, list(tensors.values()), self.device)
            products = InnerProducts(round_, pairwise=self.pairwise)
            measured = kernels.measure(round_, {"": products, **self.statistics(round_)})
            claims = [metrics[client] for client in tensors]
            counts = believe(claims, self.weighted_by_key, self.max_count_ratio)
            updates = Updates(
                np.array(list(tensors), np.uint64), counts, measured.pop(""), measured
            )
            if not (broken := updates.clients[~np.isfinite(updates.norms)].tolist()):
                return updates, tensors, metrics
            for client in broken:
                self.verdicts[client] = Verdict("dropped", "holds NaN, Inf or values that overflow")
                del tensors[client]
        return Updates(np.zeros(0, np.uint64), np.zeros(0), np.zeros(0)), tensors, metrics

    def _record(
        self, updates: Updates, status: Literal["rejected", "unused"], reasons: dict[int, str]
    ) -> None:
        norms = updates.norms
        for row, reason in reasons.items():
            self.verdicts[int(updates.clients[row])] = Verdict(status, reason, float(norms[row]))
