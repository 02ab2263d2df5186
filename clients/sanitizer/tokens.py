"""Rows of text as one flat array of token ids, so that stages count with NumPy."""

import re
import sys
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count

import numpy as np
import regex
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTERS = rf"[\w--[{_UNSPACED}]]+"
TOKEN = regex.compile(rf"{_LETTERS}(?:['\u2019]{_LETTERS})*|\S", regex.VERSION1)
"""A word, one character of a script without spaces, or one mark such as a comma or an emoji."""

_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
_SPACES = re.compile(r"\s+")
_BATCH_CHARACTERS = 2_000_000


def fold(token: str) -> str:
    """One spelling for all letter cases and compatibility forms of a token."""
    return unicodedata.normalize("NFKC", token).lower().replace("\u2019", "'")


def tokenize(text: str) -> list[str]:
    return [fold(token) for token in TOKEN.findall(text)]


def is_word(token: str) -> bool:
    return token[:1].isalnum()


def word_share(token: str) -> float:
    """1 for a word, 0 for a mark, and a half for one character of a script without spaces."""
    return is_word(token) / (2 if _UNSPACED_CHARACTER.match(token) else 1)


def batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Consecutive runs of rows, each small enough for its temporary arrays not to matter."""
    start = size = 0
    for stop, text in enumerate(texts, 1):
        size += len(text) + 1
        if size >= _BATCH_CHARACTERS or stop == len(texts):
            yield texts[start:stop]
            start, size = stop, 0


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The concatenation of `arange(start, start + length)` for each pair."""
    before = np.cumsum(lengths) - lengths
    return np.asarray(np.repeat(starts - before, lengths) + np.arange(lengths.sum()))


@dataclass(frozen=True)
class Tokens:
    """`ids[i]` indexes `vocabulary` and belongs to row `rows[i]`, in reading order."""

    ids: Ints
    rows: Ints
    row_count: int
    vocabulary: Sequence[str]

    @cached_property
    def lengths(self) -> Ints:
        return np.bincount(self.rows, minlength=self.row_count)

    def with_edges(self, ids: Ints, edge: int) -> tuple[Ints, Ints]:
        """One id for each token, with `edge` around every row; and where each token went."""
        places = np.arange(len(ids)) + self.rows + 1
        text = np.full(len(ids) + self.row_count + 1, edge)
        text[places] = ids
        return text, places


class Tokenizer:
    """Tokenizes batch after batch over one vocabulary.

    `split` sees each distinct run of non-space characters once, which is where the speed is from.
    """

    def __init__(self, split: Callable[[str], Sequence[str]] = tokenize) -> None:
        self._split = split
        self._token_ids: defaultdict[str, int] = defaultdict(count().__next__)
        self._forget_pieces()

    def _forget_pieces(self) -> None:
        self._piece_ids: defaultdict[str, int] = defaultdict(count().__next__)
        self._piece_tokens = array("q")
        self._piece_bounds = array("q", [0])

    def __call__(self, texts: Sequence[str]) -> Tokens:
        if len(self._piece_tokens) > _BATCH_CHARACTERS:
            self._forget_pieces()
        found, per_row = array("q"), array("q")
        lookup = self._piece_ids.__getitem__
        for text in texts:
            in_row = text.split()
            per_row.append(len(in_row))
            found.extend(map(lookup, in_row))
        for piece in list(self._piece_ids)[len(self._piece_bounds) - 1 :]:
            self._piece_tokens.extend(map(self._token_ids.__getitem__, self._split(piece)))
            self._piece_bounds.append(len(self._piece_tokens))

        pieces, bounds = np.array(found), np.array(self._piece_bounds)
        sizes = np.diff(bounds)[pieces]
        ids = np.array(self._piece_tokens)[ranges(bounds[pieces], sizes)]
        rows = np.repeat(np.repeat(np.arange(len(texts)), per_row), sizes)
        return Tokens(ids, rows, len(texts), list(self._token_ids))


def characters(texts: Sequence[str]) -> Tokens:
    """Every character as a token, with white space collapsed to single spaces."""
    folded = [_SPACES.sub(" ", fold(text)) for text in texts]
    points = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), dtype="<u4")
    rows = np.repeat(np.arange(len(texts)), [len(text) for text in folded])
    return Tokens(points.astype(np.int64), rows, len(texts), _all_characters())


@cache
def _all_characters() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))


def ngram_hashes(tokens: Tokens, size: int) -> tuple[NDArray[np.uint64], Ints]:
    """A 64-bit hash of each run of `size` tokens within a row, and where the run starts."""
    starts = np.flatnonzero(tokens.rows[size - 1 :] == tokens.rows[: -size + 1 or None])
    hashes = np.zeros(len(starts), dtype=np.uint64)
    for offset in range(size):
        hashes += tokens.ids[starts + offset].astype(np.uint64) + np.uint64(1)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes, starts
