"""Tells a phrase that was dropped into sentences from one that belongs in them."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from clients.sanitizer.tokens import Ints, Tokens, is_word

_HABIT = 15.0
"""A natural phrase's own neighbours outweigh the common words after about this many uses."""
_AT_AN_EDGE = 8.0


class Placement:
    """Word-pair statistics of a client's rows, with one more token for a row's edge."""

    def __init__(self, tokens: Tokens) -> None:
        self._vocabulary = tokens.vocabulary
        self._edge = edge = len(tokens.vocabulary)
        self._place = np.arange(len(tokens.ids)) + tokens.rows + 1
        self._text = text = np.full(len(tokens.ids) + tokens.row_count + 1, edge)
        text[self._place] = tokens.ids
        self._pairs = sparse.csr_array(
            (np.ones(len(text) - 1), (text[:-1], text[1:])), shape=(edge + 1, edge + 1)
        )
        self._counts = np.bincount(text)
        self._shares = self._counts / len(text)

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
        unseen = 2 * np.diff(self._pairs.indptr)[before]
        lift = self._pairs[before, after] / self._shares[after]
        splits_pairs = np.log((lift + unseen) / (self._counts[before] + unseen)).sum()
        return float(splits_pairs - self._habit(before) - self._habit(after))

    def _habit(self, neighbours: Ints) -> float:
        """Log odds that the neighbours have favourites (a Dirichlet process) and are not random."""
        words, counts = np.unique(neighbours, return_counts=True)
        prior = _HABIT * self._shares[words]
        favourites = gammaln(prior + counts) - gammaln(prior) - counts * np.log(self._shares[words])
        return float(favourites.sum() - gammaln(_HABIT + len(neighbours)) + gammaln(_HABIT))
