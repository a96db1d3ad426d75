"""Tells features whose rows may be scaled to sum to 1 from those that would lose their meaning."""

from typing import Any

import numpy as np
import scipy.sparse

from robustgraph.graphs.sparse import on_host

_LEAST_VOCABULARY = 100
_LEAST_WORDS = 5
_MOST_FILLED = 0.25


def is_bag_of_words(features: Any) -> bool:
    """Says whether a row's sum is only the length of a document. Not for use in `jit`.

    That holds for flags, which scaling cannot confuse, and for counts or weights over a large vocabulary of
    which a typical row uses several words and lacks most. In a table of measurements the size of a row is
    information, and with one column it is all there is.
    """
    matrix = on_host(features)
    is_sparse = scipy.sparse.issparse(matrix)
    values = matrix.data if is_sparse else matrix
    if values.min(initial=0) < 0:
        return False
    if ((values == 0) | (values == 1)).all():
        return True
    words, vocabulary = np.asarray((matrix != 0).sum(axis=1)), matrix.shape[1]
    return vocabulary >= _LEAST_VOCABULARY and bool(
        _LEAST_WORDS <= np.median(words) <= _MOST_FILLED * vocabulary
    )
