"""One sweep over a round's updates, a cache-sized chunk at a time, on all cores.

The global weights are subtracted first. Float32 then keeps its precision however small the
updates are beside the weights, and no n x d matrix is ever built.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from array_api_compat import array_namespace, to_device
from joblib import cpu_count
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from strategies.layout import Layout, Span, Tensors

BLOCK = 4096  # products summed in the model's precision before float64 takes over
CHUNK_VALUES = 1_400_000  # over all clients: about 5 MB for each thread
MANY_CLIENTS = 40
STRIPES = 16  # fixed, so that sums and noise do not depend on the number of cores

Values = Any  # a NumPy array, or a torch tensor on the strategy's device
T = TypeVar("T")


@dataclass(frozen=True)
class Chunk:
    span: Span
    updates: Values  # a row for each client, padded with zeros to whole blocks
    device: str | None

    @property
    def xp(self) -> Any:
        """The array functions, under the same names for NumPy and torch."""
        return array_namespace(self.updates)

    @property
    def blocks(self) -> Values:
        """Clients x blocks x BLOCK."""
        return self.updates.reshape(len(self.updates), -1, BLOCK)

    def put(self, values: NDArray[Any]) -> Values:
        return _put(values, self.device)


def fetch(values: Values) -> NDArray[Any]:
    return values if isinstance(values, np.ndarray) else np.asarray(to_device(values, "cpu"))


def _put(values: NDArray[Any], device: str | None) -> Values:
    if device is None:
        return values
    import torch

    return torch.tensor(values, device=device)


@dataclass(frozen=True)
class Round:
    """The global model and the clients' replies to it."""

    layout: Layout
    replies: Sequence[Tensors]
    device: str | None = None

    def sweep(self, visit: Callable[[int, Iterator[Chunk]], T]) -> Iterator[T]:
        """What `visit` makes of each stripe's number and chunks, in the order of the stripes."""
        n = len(self.replies)
        # Among many clients, short rows would have the threads wait for the interpreter's lock.
        budget = CHUNK_VALUES * (3 if n > MANY_CLIENTS else 1)
        width = BLOCK * max(1, budget // (BLOCK * n))
        spans = list(self.layout.spans(width))

        def run(stripe: int) -> T:
            # NaN and overflow stay in the row of the client that sent them, and are judged later.
            with np.errstate(all="ignore"):
                return visit(stripe, self._chunks(spans[stripe::STRIPES]))

        with ThreadPoolExecutor(_cores()) as pool:
            yield from pool.map(run, range(min(STRIPES, len(spans))))

    def _chunks(self, spans: Sequence[Span]) -> Iterator[Chunk]:
        layout, replies = self.layout, self.replies
        widest = max(span.size + -span.size % BLOCK for span in spans)
        buffer = np.empty((len(replies), widest), layout.dtype)
        for span in spans:
            updates, weights = buffer[:, : span.size], span.gather(layout.weights)
            if len(span.pieces) == 1:
                for row, reply in zip(updates, replies, strict=True):
                    np.subtract(span.gather(reply), weights, out=row, dtype=layout.dtype)
            else:  # One call for each client, however many small tensors the chunk holds.
                for row, reply in zip(updates, replies, strict=True):
                    span.gather(reply, out=row)
                updates -= weights
            padded = span.size + -span.size % BLOCK
            buffer[:, span.size : padded] = 0
            yield Chunk(span, _put(buffer[:, :padded], self.device), self.device)


def single_threaded_blas() -> Any:
    """The sweep has threads of its own, and BLAS's would go on spinning while clients train."""
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _cores() -> int:
    return int(cpu_count())
