"""One linear support vector machine for each label, over TF-IDF vectors."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from patray.classify.arrays import Floats, keep_largest
from patray.classify.features import Vectors

_SMALLEST_WEIGHT = 0.02
_WEIGHTS_PER_LABEL = 20_000
# Bounds the time for each patent. Real patents converge in about ten.
_MOST_PASSES = 30


@dataclass(frozen=True)
class LinearScorer:
    weights: sparse.csr_array
    """[words, labels]"""
    bias: Floats
    """[labels]"""

    @staticmethod
    def fit(folds: Iterable[tuple[sparse.csr_array, sparse.csr_array]], seed: int) -> "LinearScorer":
        """Each fold has vectors [patents, words] and 0/1 targets [patents, labels].

        The solver needs a fold in memory, so a large corpus comes as several. A label's weights are the
        mean of the folds' that have patents both with and without it.
        """
        from sklearn.svm import LinearSVC

        machine = LinearSVC(
            C=0.5, class_weight={1: 4}, dual=True, tol=0.1, max_iter=_MOST_PASSES, random_state=seed
        )
        totals: dict[int, Floats] = {}
        fits: dict[int, int] = {}
        for vectors, targets in folds:
            vectors = vectors.astype(np.float64)
            vectors.indices, vectors.indptr = sparse.safely_cast_index_arrays(vectors, np.int32)
            for label, target in enumerate(targets.T.toarray()):
                if target.any() and not target.all():
                    with warnings.catch_warnings(action="ignore"):  # About reaching the last pass.
                        machine.fit(vectors, target)
                    totals[label] = totals.get(label, 0) + np.append(machine.coef_, machine.intercept_)
                    fits[label] = fits.get(label, 0) + 1
        means = np.zeros((targets.shape[1], vectors.shape[1] + 1), np.float32)
        means[:, -1] = np.where(targets.sum(axis=0) > 0, 1, -1)
        for label, total in totals.items():
            means[label] = total / fits[label]
        weights = sparse.csr_array(means[:, :-1] * (np.abs(means[:, :-1]) >= _SMALLEST_WEIGHT))
        return LinearScorer(keep_largest(weights, _WEIGHTS_PER_LABEL).T.tocsr(), means[:, -1])

    @staticmethod
    def join(blocks: Sequence["LinearScorer"]) -> "LinearScorer":
        """Scorers of consecutive labels as one."""
        weights = sparse.hstack([block.weights for block in blocks], format="csr")
        return LinearScorer(weights, np.concatenate([block.bias for block in blocks]))

    def scores(self, vectors: Vectors) -> Floats:
        """Margins [patents, labels]."""
        return (vectors.words @ self.weights).toarray() + self.bias
