"""Kernel ridge regression over dense vectors: a patent's sentence embeddings, or those of its words.

A large corpus is compared with a fixed number of landmarks (Nyström's method), so that time is linear in
its size and memory is independent of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from patray.classify.arrays import Floats, Integers, unit_rows
from patray.classify.features import Vectors

_LANDMARKS_PER_DIMENSION = 16
_MOST_LANDMARKS = 6144
_SHARPNESS = 2.5
_RIDGE = 0.7
_JITTER = 1e-3

Labelled = tuple[Vectors, sparse.csr_array]
"""Patents with their 0/1 targets, [patents, labels]."""


def sample_size(patents: int, width: int) -> int:
    """How many training patents become landmarks: all, for as long as that is the cheaper solve."""
    landmarks = min(_LANDMARKS_PER_DIMENSION * width, _MOST_LANDMARKS)
    return patents if patents <= 2 * landmarks else landmarks


@dataclass(frozen=True)
class KernelScorer:
    centre: Floats
    """[width]"""
    landmarks: Floats
    """[landmarks, width], centred and of length 1."""
    weights: Floats
    """[landmarks, labels]"""
    words: Integers | None = None
    """The columns of the vocabulary that have a context. With none, the scorer reads the embeddings."""
    contexts: Floats | None = None
    """[words, width]"""

    @staticmethod
    def fit(sample: Labelled, corpus: Iterable[Labelled] | None, through_words: bool) -> "KernelScorer":
        """`sample` supplies the landmarks. `corpus` is the training set, unless the sample is all of it."""
        from scipy import linalg

        landmarks, moments = sample[0], sample[1].toarray().astype(np.float32)
        words, contexts = _contexts(landmarks) if through_words else (None, None)
        draft = KernelScorer(np.zeros(0), np.zeros(0), np.zeros(0), words, contexts)
        points = draft._points(landmarks)
        draft = replace(draft, centre=points.mean(axis=0), landmarks=unit_rows(points - points.mean(axis=0)))
        gram = draft._similarities(landmarks)
        if corpus is None:
            gram[np.diag_indices_from(gram)] += _RIDGE
        else:
            # Squaring the similarities squares their condition number, which takes double precision.
            gram, moments = _RIDGE * gram.astype(np.float64), np.zeros(moments.shape)
            gram[np.diag_indices_from(gram)] += _JITTER
            for vectors, targets in corpus:
                similarities = draft._similarities(vectors).astype(np.float64)
                gram += similarities.T @ similarities
                moments += (targets.T @ similarities).T
        weights = linalg.lu_solve(linalg.lu_factor(gram.T, overwrite_a=True), moments)
        return replace(draft, weights=weights.astype(np.float32))

    def scores(self, vectors: Vectors) -> Floats:
        """[patents, labels], roughly from 0 to 1."""
        return self._similarities(vectors) @ self.weights

    def _similarities(self, vectors: Vectors) -> Floats:
        exponents = (_SHARPNESS * unit_rows(self._points(vectors) - self.centre)) @ self.landmarks.T
        exponents -= _SHARPNESS
        return np.exp(exponents, out=exponents)

    def _points(self, vectors: Vectors) -> Floats:
        assert vectors.meaning is not None
        if self.words is None:
            return vectors.meaning
        return unit_rows(vectors.words[:, self.words] @ self._wide_contexts)

    @cached_property
    def _wide_contexts(self) -> Floats:
        return np.asarray(self.contexts, np.float32)


def _contexts(sample: Vectors) -> tuple[Integers, Floats]:
    """Each word as the mean embedding of the patents that use it.

    The embedder reads only the start of each field. This carries what it knows to the whole text, free.
    """
    assert sample.meaning is not None
    words = np.unique(sample.words.indices)
    contexts = unit_rows(sample.words[:, words].T @ (sample.meaning - sample.meaning.mean(axis=0)))
    return words, unit_rows(contexts - contexts.mean(axis=0)).astype(np.float16)
