"""The global model's tensors, and access to serialised arrays without copying them."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Array, ArrayRecord
from flwr.common.constant import SType
from numpy.typing import NDArray

Tensors = list[NDArray[Any]]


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
    def of(cls, name: str, array: Array) -> "Slot":
        dtype, shape, header = np.dtype(array.dtype), tuple(array.shape), BytesIO()
        np.lib.format.write_array_header_1_0(
            header, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        return cls(name, dtype, shape, int(np.prod(shape)), header.getvalue())

    @property
    def num_bytes(self) -> int:
        return len(self.header) + self.size * self.dtype.itemsize

    def view(self, data: bytes | memoryview) -> NDArray[Any]:
        return np.frombuffer(data, self.dtype, self.size, len(self.header))

    def read(self, array: Array) -> NDArray[Any]:
        """The array's values, flat. Its bytes decide: `dtype` and `shape` are only claims."""
        if len(array.data) == self.num_bytes and array.data.startswith(self.header):
            return self.view(array.data)
        try:  # A column-major array is valid too, but needs a copy.
            values = np.lib.format.read_array(BytesIO(array.data), allow_pickle=False)
        except Exception as error:  # Arbitrary bytes fail NumPy's parser in many ways.
            raise MalformedReply(f"tensor {self.name!r} is unreadable") from error
        if values.shape != self.shape:
            raise MalformedReply(f"tensor {self.name!r} has shape {values.shape}, not {self.shape}")
        if values.dtype != self.dtype:
            raise MalformedReply(
                f"tensor {self.name!r} has dtype {values.dtype.name}, not {self.dtype.name}"
            )
        return values.ravel()

    def blank(self) -> BytesIO:
        """Room for one tensor. `getvalue` hands it over without a copy once its views are gone."""
        buffer = BytesIO(bytes(self.num_bytes))
        buffer.write(self.header)
        return buffer

    def array(self, data: bytes) -> Array:
        return Array(str(self.dtype), self.shape, SType.NUMPY, data)


class Piece(NamedTuple):
    """Where a stretch of one tensor lies within a chunk."""

    tensor: int
    in_tensor: slice
    in_chunk: slice


class Layout:
    """The global model, against which every reply is read."""

    def __init__(self, arrays: ArrayRecord) -> None:
        self.slots = [Slot.of(name, array) for name, array in arrays.items()]
        self.weights = self.read(arrays)
        # Integer tensors, such as batch counters, are no part of an update.
        self.floating = [i for i, slot in enumerate(self.slots) if slot.dtype.kind == "f"]
        self.dtype = np.result_type(np.float32, *{self.slots[i].dtype for i in self.floating})

    def read(self, arrays: ArrayRecord) -> Tensors:
        names = [slot.name for slot in self.slots]
        if missing := [name for name in names if name not in arrays]:
            raise MalformedReply(f"lacks tensor {missing[0]!r}")
        if len(arrays) > len(names):
            raise MalformedReply(f"has {len(arrays) - len(names)} tensor(s) that the model lacks")
        return [slot.read(arrays[slot.name]) for slot in self.slots]

    def chunks(self, width: int) -> Iterator[list[Piece]]:
        """Cut the floating tensors into runs of `width` values; small tensors share a chunk."""
        pieces: list[Piece] = []
        filled = 0
        for tensor in self.floating:
            start, size = 0, self.slots[tensor].size
            while start < size:
                step = min(size - start, width - filled)
                pieces.append(
                    Piece(tensor, slice(start, start + step), slice(filled, filled + step))
                )
                start, filled = start + step, filled + step
                if filled == width:
                    yield pieces
                    pieces, filled = [], 0
        if pieces:
            yield pieces
