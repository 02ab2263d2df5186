"""What the first pass can measure. Each result has a row for each client."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from strategies.chunks import BLOCK, Chunk, Round, Values, fetch

SIGN_POOL = 2**16


class Statistic(ABC):
    """A sum of one term for each chunk. Threads call `term` at the same time."""

    shape: tuple[int, ...] = ()

    @abstractmethod
    def term(self, chunk: Chunk) -> Values:
        """In float64, or 0."""

    def result(self, total: NDArray[np.float64]) -> NDArray[Any]:
        return total


class InnerProducts(Statistic):
    """The Gram matrix of the updates; without `pairwise`, its diagonal alone as a vector."""

    def __init__(self, round_: Round, *, pairwise: bool) -> None:
        self.shape = (len(round_.replies),) * (2 if pairwise else 1)

    def term(self, chunk: Chunk) -> Values:
        xp, blocks = chunk.xp, chunk.blocks.swapaxes(0, 1)
        products = blocks @ blocks.mT if len(self.shape) == 2 else xp.vecdot(blocks, blocks)
        return xp.sum(products, axis=0, dtype=xp.float64)


class TensorSquares(Statistic):
    """Each update's squared norm within each tensor."""

    def __init__(self, round_: Round) -> None:
        self.shape = (len(round_.replies), len(round_.layout.slots))

    def term(self, chunk: Chunk) -> Values:
        xp, updates = chunk.xp, chunk.updates
        squares = xp.zeros(self.shape, dtype=xp.float64, device=updates.device)
        for tensor, _, at in chunk.span.pieces:
            squares[:, tensor] = xp.vecdot(updates[:, at], updates[:, at])
        return squares


class Sketch(Statistic):
    """A count sketch: the update under random signs, folded to BLOCK values.

    It is linear, and keeps a cosine to within about 1 / sqrt(BLOCK). The embedding table, of
    which each client moves other rows, is left out unless `with_table`.
    """

    def __init__(
        self, round_: Round, secret: np.random.SeedSequence, *, with_table: bool = False
    ) -> None:
        self._with_table = with_table
        self.shape, layout = (len(round_.replies), BLOCK), round_.layout
        rng = np.random.default_rng(secret)
        # Each block takes its signs from a random place in one pool, which stays in the cache.
        pool = rng.choice(np.array([-1, 1], layout.dtype), SIGN_POOL + BLOCK)
        self._signs = sliding_window_view(pool, BLOCK)
        blocks = sum(slot.size for slot in layout.slots) // BLOCK + 3
        self._places = rng.integers(SIGN_POOL, size=(2, blocks))

    def term(self, chunk: Chunk) -> Values:
        xp, span, blocks = chunk.xp, chunk.span, chunk.blocks
        if span.in_table and not self._with_table:
            return 0
        first, shift = divmod(span.start, BLOCK)
        if shift:  # A value's place in the sketch must not depend on where the chunks are cut.
            padded = xp.concat([chunk.updates, xp.zeros_like(blocks[:, 0])], axis=1)
            blocks = xp.roll(padded, shift, axis=1).reshape(len(blocks), -1, BLOCK)
        places = self._places[int(span.in_table), first : first + blocks.shape[1]]
        signs = chunk.put(self._signs[places])
        return xp.astype(xp.einsum("nbk,bk->nk", blocks, signs), xp.float64)


class TopRows(Statistic):
    """The rows of the embedding table that each update moves most, in that order. -1 is no row."""

    def __init__(self, round_: Round, count: int) -> None:
        layout, self._count = round_.layout, count
        rows, self._width = (0, 1) if layout.table is None else layout.slots[layout.table].shape
        self._squares = np.zeros((len(round_.replies), rows), np.float32)

    def term(self, chunk: Chunk) -> Values:
        if chunk.span.in_table:
            rows = chunk.updates[:, : chunk.span.size].reshape(len(chunk.updates), -1, self._width)
            first = chunk.span.start // self._width
            self._squares[:, first : first + rows.shape[1]] = fetch(chunk.xp.vecdot(rows, rows))
        return 0

    def result(self, total: NDArray[np.float64]) -> NDArray[Any]:
        top = np.full((len(self._squares), self._count), -1, np.int32)
        for row, squares in zip(top, self._squares, strict=True):
            beyond = len(squares) - self._count
            least = np.partition(squares, beyond)[beyond] if beyond > 0 else 0
            moved = np.flatnonzero((squares >= least) & (squares > 0))
            order = moved[np.argsort(-squares[moved], kind="stable")[: self._count]]
            row[: len(order)] = order
        return top
