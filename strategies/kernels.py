"""The two passes over a round's replies: all statistics, then the step."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from flwr.app import ArrayRecord
from numpy.typing import NDArray

from strategies.chunks import STRIPES, Chunk, Round, Values, fetch
from strategies.statistics import Statistic

Floats = NDArray[np.float64]


def measure(round_: Round, statistics: Mapping[str, Statistic]) -> dict[str, NDArray[Any]]:
    def add_up(_: int, chunks: Iterator[Chunk]) -> dict[str, Any]:
        sums: dict[str, Any] = dict.fromkeys(statistics, 0)
        for chunk in chunks:
            for name, statistic in statistics.items():
                sums[name] += statistic.term(chunk)
        return sums

    totals = {name: np.zeros(statistic.shape) for name, statistic in statistics.items()}
    with np.errstate(all="ignore"):
        for sums in round_.sweep(add_up):
            for name, total in totals.items():
                total += sums[name] if isinstance(sums[name], int) else fetch(sums[name])
        return {name: statistics[name].result(total) for name, total in totals.items()}


def advance(
    round_: Round,
    step: Callable[[Chunk], Values],
    noise_std: float,
    noise_seed: np.random.SeedSequence,
) -> ArrayRecord:
    """global + step(updates) + N(0, noise_std^2)."""
    layout = round_.layout
    buffers = [slot.blank() for slot in layout.slots]
    outputs = [
        slot.view(buffer.getbuffer()) for slot, buffer in zip(layout.slots, buffers, strict=True)
    ]
    seeds = noise_seed.spawn(STRIPES)

    def add(stripe: int, chunks: Iterator[Chunk]) -> None:
        rng = np.random.default_rng(seeds[stripe])
        for chunk in chunks:
            change = fetch(step(chunk))
            if noise_std:
                change += noise_std * rng.standard_normal(change.size, dtype=np.float32)
            for tensor, part, at in chunk.span.pieces:
                np.add(layout.weights[tensor][part], change[at], out=outputs[tensor][part])

    list(round_.sweep(add))
    for tensor in set(range(len(outputs))).difference(layout.floating):
        # The median keeps an integer tensor's type, and no single client sets it.
        ordered = np.sort([reply[tensor] for reply in round_.replies], axis=0)
        outputs[tensor][:] = ordered[(len(ordered) - 1) // 2]
    outputs.clear()
    return ArrayRecord(
        {
            slot.name: slot.array(buffer.getvalue())
            for slot, buffer in zip(layout.slots, buffers, strict=True)
        }
    )
