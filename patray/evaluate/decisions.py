"""Turning score matrices into label sets. None of it needs the model."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

THRESHOLDS = tuple(step / 10 for step in range(1, 10))
KEPT_SCORE = 0.05
KEPT_RANKS = 5


def keep_likely(scores: NDArray[np.floating]) -> sparse.csr_array:
    """Dense [patents, labels] probabilities, less those that no threshold or top five can reach."""
    kept = scores >= KEPT_SCORE
    best = np.argsort(-scores, axis=1, kind="stable")[:, :KEPT_RANKS]
    np.put_along_axis(kept, best, True, axis=1)
    return sparse.csr_array((scores[kept].astype(np.float32), np.nonzero(kept)), shape=scores.shape)


def decide(scores: sparse.csr_array, threshold: float | None, at_least_one: bool = True) -> sparse.csr_array:
    """A 0/1 matrix of the labels that reach the threshold. With no threshold, the best label alone."""
    rows = np.repeat(np.arange(scores.shape[0]), np.diff(scores.indptr))
    chosen = scores.data >= np.float32(np.inf if threshold is None else threshold)
    if at_least_one or threshold is None:
        best_first = np.lexsort((-scores.data, rows))
        chosen[best_first[scores.indptr[:-1][np.diff(scores.indptr) > 0]]] = True
    ones = np.ones(chosen.sum(), np.int32)
    return sparse.csr_array((ones, (rows[chosen], scores.indices[chosen])), shape=scores.shape)
