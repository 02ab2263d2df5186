"""The table of update statistics that every defence reads."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strategies.kernels import Floats


@dataclass(frozen=True)
class Updates:
    """A round's updates, each a client's weights minus the global weights."""

    clients: NDArray[np.uint64]
    counts: Floats
    products: Floats  # the Gram matrix, or only its diagonal for a strategy that is not pairwise
    measured: dict[str, NDArray[Any]] = field(default_factory=dict)  # the strategy's `statistics`

    def __len__(self) -> int:
        return len(self.clients)

    def select(self, rows: NDArray[np.intp]) -> "Updates":
        products = self.products[np.ix_(*[rows] * self.products.ndim)]
        measured = {name: values[rows] for name, values in self.measured.items()}
        return Updates(self.clients[rows], self.counts[rows], products, measured)

    @property
    def gram(self) -> Floats:
        if self.products.ndim == 1:
            raise RuntimeError("A strategy that compares updates must set `pairwise = True`.")
        return self.products

    @property
    def norms(self) -> Floats:
        return np.sqrt(self.products if self.products.ndim == 1 else self.products.diagonal())

    @property
    def squared_distances(self) -> Floats:
        squares = self.gram.diagonal()
        return np.maximum(squares[:, None] + squares - 2 * self.gram, 0)

    @property
    def cosines(self) -> Floats:
        """An update of zero has no direction: its cosine with any other is 0."""
        norms = np.where(self.norms > 0, self.norms, 1)
        cosines: Floats = np.clip(self.gram / np.outer(norms, norms), -1, 1)
        np.fill_diagonal(cosines, 1)
        return cosines


def unit_rows(vectors: NDArray[Any]) -> NDArray[Any]:
    """Each row scaled to length 1. A row of zeros stays."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    scaled: NDArray[Any] = vectors / np.where(lengths > 0, lengths, 1)
    return scaled
