"""How good a ranking is, and whether its confidence can be believed."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

RANKS = (1, 3, 5)
BINS = 10


def calibration_error(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The gap between confidence and accuracy in ten equal-width bins, weighted by their patents."""
    confidence, correct = np.asarray(confidence, float), np.asarray(correct, float)
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(confidence))


class RankTally:
    """Precision and recall at 1, 3 and 5, averaged over patents, and the top label's calibration."""

    def __init__(self) -> None:
        self._patents = 0
        self._sums = dict.fromkeys((f"{kind}@{rank}" for kind in "PR" for rank in RANKS), 0.0)
        self._confidence: list[float] = []
        self._correct: list[bool] = []

    def add(self, ranked: Sequence[str], confidence: float | None, true: Collection[str]) -> None:
        self._patents += 1
        for rank in RANKS:
            hits = sum(label in true for label in ranked[:rank])
            self._sums[f"P@{rank}"] += hits / rank
            self._sums[f"R@{rank}"] += hits / len(true)
        if ranked and confidence is not None:
            self._confidence.append(confidence)
            self._correct.append(ranked[0] in true)

    def metrics(self) -> dict[str, float | None]:
        """Calibration is None unless the scores are probabilities."""
        probabilities = bool(self._confidence) and all(0 <= value <= 1 for value in self._confidence)
        error = calibration_error(self._confidence, self._correct) if probabilities else None
        return {
            **{key: total / self._patents for key, total in self._sums.items()},
            "calibration_error": error,
        }
