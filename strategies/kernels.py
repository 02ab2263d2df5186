"""The two passes over a round's replies: statistics, then one weighted sum.

Both subtract the global weights first, one cache-sized chunk at a time. Float32 then keeps its
precision however small the updates are beside the weights, and no n x d matrix is ever built.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from flwr.app import ArrayRecord
from joblib import cpu_count
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from strategies.layout import Layout, Piece, Tensors

Floats = NDArray[np.float64]
Chunk = tuple[list[Piece], NDArray[Any]]

BLOCK = 4096  # products summed in the model's precision before float64 takes over
CHUNK_VALUES = 1_400_000  # over all clients: about 5 MB for each thread
STRIPES = 16  # fixed, so that sums and noise do not depend on the number of cores


def inner_products(layout: Layout, replies: Sequence[Tensors], *, pairwise: bool) -> Floats:
    """The Gram matrix of the updates; without `pairwise`, its diagonal alone as a vector."""
    n = len(replies)
    shape = (n, n) if pairwise else (n,)

    def measure(_: int, chunks: Iterator[Chunk]) -> Floats:
        total = np.zeros(shape)
        for _pieces, updates in chunks:
            blocks = updates.reshape(n, -1, BLOCK).swapaxes(0, 1)
            products = blocks @ blocks.mT if pairwise else np.vecdot(blocks, blocks)
            total += products.sum(axis=0, dtype=np.float64)
        return total

    return np.asarray(_sweep(layout, replies, measure, np.zeros(shape)))


def combine(
    layout: Layout,
    replies: Sequence[Tensors],
    coefficients: Floats,
    noise_std: float,
    noise_seed: np.random.SeedSequence,
) -> ArrayRecord:
    """global + sum_i coefficients[i] * update_i + N(0, noise_std^2)."""
    buffers = [slot.blank() for slot in layout.slots]
    outputs = [
        slot.view(buffer.getbuffer()) for slot, buffer in zip(layout.slots, buffers, strict=True)
    ]
    factors = coefficients.astype(layout.dtype)
    seeds = noise_seed.spawn(STRIPES)

    def add(stripe: int, chunks: Iterator[Chunk]) -> int:
        rng = np.random.default_rng(seeds[stripe])
        for pieces, updates in chunks:
            step = factors @ updates
            if noise_std:
                step += noise_std * rng.standard_normal(step.size, dtype=np.float32)
            for tensor, span, at in pieces:
                np.add(layout.weights[tensor][span], step[at], out=outputs[tensor][span])
        return 0

    _sweep(layout, replies, add, 0)
    for tensor in set(range(len(outputs))).difference(layout.floating):
        # The median keeps an integer tensor's type, and no single client sets it.
        ordered = np.sort([reply[tensor] for reply in replies], axis=0)
        outputs[tensor][:] = ordered[(len(replies) - 1) // 2]
    outputs.clear()
    return ArrayRecord(
        {
            slot.name: slot.array(buffer.getvalue())
            for slot, buffer in zip(layout.slots, buffers, strict=True)
        }
    )


def _sweep(
    layout: Layout,
    replies: Sequence[Tensors],
    visit: Callable[[int, Iterator[Chunk]], Any],
    start: Any,
) -> Any:
    """Give `visit` each stripe's chunks of updates, on all cores, and add up what it returns."""
    width = BLOCK * max(1, CHUNK_VALUES // (BLOCK * len(replies)))
    chunks = list(layout.chunks(width))

    def run(stripe: int) -> Any:
        # NaN and overflow stay in the row of the client that sent them, and are judged later.
        with np.errstate(all="ignore"):
            return visit(stripe, _subtract(layout, replies, chunks[stripe::STRIPES], width))

    with _blas().limit(limits=1), ThreadPoolExecutor(_cores()) as pool:
        return sum(pool.map(run, range(min(STRIPES, len(chunks)))), start)


def _subtract(
    layout: Layout, replies: Sequence[Tensors], chunks: list[list[Piece]], width: int
) -> Iterator[Chunk]:
    """Each chunk's updates, a row for each client, padded with zeros to whole blocks."""
    buffer = np.empty((len(replies), width), layout.dtype)
    for pieces in chunks:
        filled = pieces[-1].in_chunk.stop
        updates = buffer[:, :filled]
        if len(pieces) == 1:
            tensor, span, _ = pieces[0]
            weights = layout.weights[tensor][span]
            for row, reply in zip(updates, replies, strict=True):
                np.subtract(reply[tensor][span], weights, out=row, dtype=layout.dtype)
        else:  # One call for each client, however many small tensors the chunk holds.
            for row, reply in zip(updates, replies, strict=True):
                np.concatenate([reply[tensor][span] for tensor, span, _ in pieces], out=row)
            updates -= np.concatenate([layout.weights[tensor][span] for tensor, span, _ in pieces])
        padded = filled + -filled % BLOCK
        buffer[:, filled:padded] = 0
        yield pieces, buffer[:, :padded]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _cores() -> int:
    return int(cpu_count())
