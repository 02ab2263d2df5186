"""Finds every phrase that recurs across rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clients.sanitizer.tokens import Ints, Tokens, ranges

LONGEST = 16


def presence(items: Ints, rows: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """A matrix with 1 at each (item, row) that is given, however often."""
    matrix = sparse.csr_array((np.ones(len(items)), (items, rows)), shape=shape)
    matrix.data[:] = 1
    return matrix


@dataclass(frozen=True)
class Phrases:
    """Phrase `p` is `lengths[p]` tokens from `starts[p]`; `holders[p]` marks its rows."""

    tokens: Tokens
    starts: Ints
    lengths: Ints
    holders: sparse.csr_array

    def ids(self, phrase: int) -> Ints:
        return self.tokens.ids[self.starts[phrase] : self.starts[phrase] + self.lengths[phrase]]

    def words(self, phrase: int) -> list[str]:
        return [self.tokens.vocabulary[token] for token in self.ids(phrase)]

    def rows(self, phrase: int) -> Ints:
        first, last = self.holders.indptr[phrase : phrase + 2]
        return np.asarray(self.holders.indices[first:last], dtype=np.int64)

    def occurrences(self, phrase: int) -> Ints:
        """The token position of each use of the phrase."""
        rows, ids = self.rows(phrase), self.ids(phrase)
        room = self.tokens.lengths[rows] - len(ids) + 1
        found = ranges(np.searchsorted(self.tokens.rows, rows), room)
        for offset, token in enumerate(ids):
            found = found[self.tokens.ids[found + offset] == token]
        return found


def recurring(tokens: Tokens, min_rows: int) -> Phrases:
    """Phrases of up to `LONGEST` tokens in at least `min_rows` rows.

    Only recurring phrases are extended, so the work shrinks fast with length. A phrase that is
    part of a longer one with the same rows is left out, as it says nothing more.
    """
    size = len(tokens.ids)
    row_at = np.append(tokens.rows, -1)
    positions, keys = np.arange(size), tokens.ids
    levels: list[tuple[Ints, sparse.csr_array]] = []
    redundant: list[np.ndarray] = []
    phrase_at = np.full(size + 1, -1)
    for length in range(1, LONGEST + 1):
        distinct, first, phrase = np.unique(keys, return_index=True, return_inverse=True)
        holders = presence(phrase, row_at[positions], (len(distinct), tokens.row_count))
        common = np.diff(holders.indptr) >= min_rows
        starts, holders = positions[first[common]], holders[common]
        if levels:
            for part in (phrase_at[starts], phrase_at[starts + 1]):
                same = np.diff(levels[-1][1].indptr)[part] == np.diff(holders.indptr)
                redundant[-1][part[same]] = True
        levels.append((starts, holders))
        redundant.append(np.zeros(len(starts), dtype=bool))

        phrase_at.fill(-1)
        positions = positions[common[phrase]]
        phrase_at[positions] = (np.cumsum(common) - 1)[phrase[common[phrase]]]
        continues = (phrase_at[positions + 1] >= 0) & (row_at[positions + 1] == row_at[positions])
        positions = positions[continues]
        if not len(positions):
            break
        keys = phrase_at[positions] * len(tokens.vocabulary) + tokens.ids[positions + length]

    needed = ~np.concatenate(redundant)
    lengths = np.repeat(np.arange(1, len(levels) + 1), [len(starts) for starts, _ in levels])
    return Phrases(
        tokens,
        np.concatenate([starts for starts, _ in levels])[needed],
        lengths[needed],
        sparse.vstack([holders for _, holders in levels], format="csr")[needed],
    )
