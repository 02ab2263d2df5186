"""The global model's tensors, and access to serialised arrays without copying them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Array, ArrayRecord
from flwr.common.constant import SType
from numpy.typing import NDArray

Tensors = list[NDArray[Any]]

NARROWEST_TABLE = 32  # A LoRA factor is tall too.


class MalformedReply(ValueError):
    """A reply that cannot be aggregated. The message is the reason on record."""


@dataclass(frozen=True)
class Slot:
    """One tensor's name and type, with the `.npy` header that its bytes start with."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    size: int
    header: bytes

    @classmethod
    def of(cls, name: str, dtype_name: str, sizes: Iterable[int]) -> "Slot":
        dtype, shape, header = np.dtype(dtype_name), tuple(sizes), BytesIO()
        np.lib.format.write_array_header_1_0(
            header, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        return cls(name, dtype, shape, int(np.prod(shape)), header.getvalue())

    @property
    def num_bytes(self) -> int:
        return len(self.header) + self.size * self.dtype.itemsize

    def view(self, data: bytes | memoryview) -> NDArray[Any]:
        return np.frombuffer(data, self.dtype, self.size, len(self.header))

    def read(self, array: Array, *, cast: bool = False) -> NDArray[Any]:
        """The array's values, flat. Its bytes decide: `dtype` and `shape` are only claims."""
        if len(array.data) == self.num_bytes and array.data.startswith(self.header):
            return self.view(array.data)
        try:  # A column-major array is valid too, but needs a copy.
            values = np.lib.format.read_array(BytesIO(array.data), allow_pickle=False)
        except Exception as error:  # Arbitrary bytes fail NumPy's parser in many ways.
            raise MalformedReply(f"tensor {self.name!r} is unreadable") from error
        if values.shape != self.shape:
            raise MalformedReply(f"tensor {self.name!r} has shape {values.shape}, not {self.shape}")
        if values.dtype != self.dtype and not cast:
            raise MalformedReply(
                f"tensor {self.name!r} has dtype {values.dtype.name}, not {self.dtype.name}"
            )
        return values.astype(self.dtype, copy=False).ravel()

    def blank(self) -> BytesIO:
        """Room for one tensor. `getvalue` hands it over without a copy once its views are gone."""
        buffer = BytesIO(bytes(self.num_bytes))
        buffer.write(self.header)
        return buffer

    def holding(self, values: NDArray[Any]) -> Array:
        """Serialised with one copy, where `Array(values)` makes two."""
        return self.array(b"".join([self.header, np.ascontiguousarray(values, self.dtype).data]))

    def array(self, data: bytes) -> Array:
        return Array(str(self.dtype), self.shape, SType.NUMPY, data)


class Piece(NamedTuple):
    """Where a stretch of one tensor lies within a chunk."""

    tensor: int
    in_tensor: slice
    in_chunk: slice


class Span(NamedTuple):
    """The coordinates of one chunk."""

    pieces: list[Piece]
    start: int  # within the embedding table, or within all other tensors joined
    size: int
    in_table: bool

    def gather(self, tensors: Tensors, out: NDArray[Any] | None = None) -> NDArray[Any]:
        parts = [tensors[tensor][part] for tensor, part, _ in self.pieces]
        return parts[0] if len(parts) == 1 and out is None else np.concatenate(parts, out=out)


class Layout:
    """The global model, against which every reply is read."""

    def __init__(self, arrays: ArrayRecord) -> None:
        self.slots = [Slot.of(name, array.dtype, array.shape) for name, array in arrays.items()]
        self.weights = self.read(arrays)
        # Integer tensors, such as batch counters, are no part of an update.
        self.floating = [i for i, slot in enumerate(self.slots) if slot.dtype.kind == "f"]
        self.dtype = np.result_type(np.float32, *{self.slots[i].dtype for i in self.floating})
        self.table = self._find_table()

    def read(self, arrays: ArrayRecord) -> Tensors:
        names = [slot.name for slot in self.slots]
        if missing := [name for name in names if name not in arrays]:
            raise MalformedReply(f"lacks tensor {missing[0]!r}")
        if len(arrays) > len(names):
            raise MalformedReply(f"has {len(arrays) - len(names)} tensor(s) that the model lacks")
        return [slot.read(arrays[slot.name]) for slot in self.slots]

    def spans(self, width: int) -> Iterator[Span]:
        """Cut the floating tensors into runs of `width` values; small tensors share a run.

        The embedding table comes first, in runs of whole rows.
        """
        if self.table is not None:
            row = self.slots[self.table].shape[1]
            yield from self._cut([self.table], row * max(1, width // row), in_table=True)
        yield from self._cut([i for i in self.floating if i != self.table], width, in_table=False)

    def _cut(self, tensors: list[int], width: int, *, in_table: bool) -> Iterator[Span]:
        pieces: list[Piece] = []
        done = filled = 0
        for tensor in tensors:
            start, size = 0, self.slots[tensor].size
            while start < size:
                step = min(size - start, width - filled)
                pieces.append(
                    Piece(tensor, slice(start, start + step), slice(filled, filled + step))
                )
                start, filled = start + step, filled + step
                if filled == width:
                    yield Span(pieces, done, filled, in_table)
                    pieces, done, filled = [], done + filled, 0
        if pieces:
            yield Span(pieces, done, filled, in_table)

    def _find_table(self) -> int | None:
        """By shape, since Flower apps often number their tensors: the first of the tallest
        matrices. An output layer may be as tall, but layers that repeat are no vocabulary.
        """
        shapes = {i: self.slots[i].shape for i in self.floating if len(self.slots[i].shape) == 2}
        height = max((rows for rows, _ in shapes.values()), default=0)
        tallest = [i for i, (rows, _) in shapes.items() if rows == height]
        if 1 <= len(tallest) <= 2 and NARROWEST_TABLE <= shapes[tallest[0]][1] < height / 4:
            return tallest[0]
        return None
