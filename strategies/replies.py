"""What a reply says besides its tensors: errors, row counts and metrics. None of it is trusted."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict

from strategies.kernels import Floats
from strategies.layout import MalformedReply

LONGEST_ERROR = 300
MAJORITY_RULE_FROM = 5  # In a smaller round it is normal that one client holds most rows.


def read_metrics(reply: Message, count_key: str) -> MetricRecord:
    """The reply's metrics, which hold a usable row count."""
    if reply.has_error():
        # The cause stands at the end of a traceback.
        text = "".join(c if c.isprintable() else " " for c in reply.error.reason or "")
        raise MalformedReply(f"failed: {' '.join(text.split())[-LONGEST_ERROR:]}")
    for metrics in reply.content.metric_records.values():
        if count_key in metrics:
            count = metrics[count_key]
            if isinstance(count, list) or not 0 < count < 2**64:
                raise MalformedReply(f"{count_key} is not a positive number")
            return metrics
    raise MalformedReply(f"reports no {count_key}")


def read_arrays(reply: Message) -> ArrayRecord:
    records = list(reply.content.array_records.values())
    if len(records) != 1:
        raise MalformedReply(f"has {len(records)} array records, not one")
    return records[0]


def believe(claims: Sequence[MetricRecord], count_key: str, max_ratio: float) -> Floats:
    """The row counts to weigh by. An implausible claim counts as the largest plausible one.

    A claim is implausible above `max_ratio` times the median or, among five clients or more,
    when it is at least all the others together.
    """
    counts = np.array([metrics[count_key] for metrics in claims], dtype=np.float64)
    if math.isinf(max_ratio):
        return counts
    counts = _lower(counts, counts > max_ratio * np.quantile(counts, 0.5, method="lower"))
    if len(counts) >= MAJORITY_RULE_FROM:
        counts = _lower(counts, counts >= counts.sum() / 2)
    return counts


def _lower(counts: Floats, implausible: np.ndarray) -> Floats:
    return np.where(implausible, counts[~implausible].max(), counts)


def merge_metrics(
    records: Sequence[MetricRecord],
    counts: Floats,
    count_key: str,
    merge: Callable[[list[RecordDict], str], MetricRecord],
) -> MetricRecord:
    """Apply `merge` to the records of the commonest form: an odd one would make it raise."""
    forms = [
        frozenset((key, np.shape(value)) for key, value in record.items()) for record in records
    ]
    usual = Counter(forms).most_common(1)[0][0]
    contents = []
    for record, form, count in zip(records, forms, counts.tolist(), strict=True):
        if form == usual and all(np.isfinite(np.array(v, float)).all() for v in record.values()):
            believed = MetricRecord({**record, count_key: min(count, record[count_key])})
            contents.append(RecordDict({"metrics": believed}))
    return merge(contents, count_key) if contents else MetricRecord()
