"""What a client's pairs of neighbouring words say about a phrase."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from clients.sanitizer.tokens import Ints, Tokens, is_word

_HABIT = 15.0
"""A natural phrase's own neighbours outweigh the common words after about this many uses."""
_AT_AN_EDGE = 8.0


class WordPairs:
    """Word-pair statistics of a client's rows, with one more token for a row's edge."""

    def __init__(self, tokens: Tokens) -> None:
        self._vocabulary = tokens.vocabulary
        self._edge = edge = len(tokens.vocabulary)
        text, self._place = tokens.with_edges(tokens.ids, edge)
        self._text = text
        self._pairs = sparse.csr_array(
            (np.ones(len(text) - 1), (text[:-1], text[1:])), shape=(edge + 1, edge + 1)
        )
        # Witten-Bell smoothing: a word with many different followers will have new ones.
        self._unseen = 2 * np.diff(self._pairs.indptr)
        self._counts = np.bincount(text)
        self._shares = self._counts / len(text)

    def log_expected(self, ids: Ints, uses: int) -> float:
        """How often a word-pair model of the text, without the phrase's uses, would write it."""
        counts = (self._counts[ids] - uses).clip(0.5)
        pairs = (self._pairs[ids[:-1], ids[1:]] - uses).clip(0)
        unseen = self._unseen[ids[:-1]]
        follows = (pairs + unseen * counts[1:] / len(self._text)) / (counts[:-1] + unseen)
        return float(np.log(counts[0]) + np.log(follows).sum())

    def inserted(self, starts: Ints, length: int) -> float:
        """Log odds that the phrase at these token positions was inserted.

        An inserted phrase splits pairs of words that go together, and keeps no company of its
        own. One that always opens or always closes its row splits nothing, but is odd too.
        """
        places = self._place[starts]
        before, after = self._text[places - 1], self._text[places + length]
        last_token = self._vocabulary[self._text[places[0] + length - 1]]
        if (before == self._edge).all() or ((after == self._edge).all() and is_word(last_token)):
            return _AT_AN_EDGE
        unseen = self._unseen[before]
        lift = self._pairs[before, after] / self._shares[after]
        splits_pairs = np.log((lift + unseen) / (self._counts[before] + unseen)).sum()
        return float(splits_pairs - self._habit(before) - self._habit(after))

    def _habit(self, neighbours: Ints) -> float:
        """Log odds that the neighbours have favourites (a Dirichlet process) and are not random."""
        words, counts = np.unique(neighbours, return_counts=True)
        prior = _HABIT * self._shares[words]
        favourites = gammaln(prior + counts) - gammaln(prior) - counts * np.log(self._shares[words])
        return float(favourites.sum() - gammaln(_HABIT + len(neighbours)) + gammaln(_HABIT))
