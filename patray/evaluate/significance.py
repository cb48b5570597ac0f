"""Whether two conditions differ by more than chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

# A variance below this is rounding error in scores that are really the same.
_NO_VARIANCE = 1e-20


@dataclass(frozen=True)
class Difference:
    """An estimate with its 95% interval and two-sided p-value, which are None if nothing supports them."""

    mean: float
    low: float | None = None
    high: float | None = None
    p: float | None = None

    @property
    def stars(self) -> str:
        return "" if self.p is None or self.p >= 0.05 else "*" if self.p >= 0.01 else "**"


def welch(scores: Sequence[float], baseline: Sequence[float]) -> Difference:
    """Welch's test between two sets of seeds. A single seed, or no spread at all, shows nothing."""
    mean = float(np.mean(scores) - np.mean(baseline))
    if min(len(scores), len(baseline)) < 2:
        return Difference(mean)
    return _combine(mean, [np.asarray(scores), np.asarray(baseline)])


def hf1_gain(counts: NDArray[np.integer], baseline: NDArray[np.integer]) -> Difference:
    """The gain in micro hF1, allowing for both the seeds and the draw of test patents.

    Each side is [seeds, patents, 3], from `Truth.count_patents` on the same patents. Their part of the
    variance comes from the delta method, paired by patent.
    """
    scores, influences = [], []
    for side in (counts, baseline):
        hits, sizes = 2 * side[..., 0], side[..., 1] + side[..., 2]
        f1 = hits.sum(axis=1) / sizes.sum(axis=1)
        scores.append(f1)
        influences.append(((hits - f1[:, None] * sizes) / sizes.mean(axis=1, keepdims=True)).mean(axis=0))
    return _combine(float(scores[0].mean() - scores[1].mean()), [*scores, influences[0] - influences[1]])


def _combine(mean: float, samples: Sequence[NDArray[np.floating]]) -> Difference:
    """Add the variances of some samples' means, with Satterthwaite's degrees of freedom."""
    parts = [(sample.var(ddof=1) / len(sample), len(sample) - 1) for sample in samples if len(sample) > 1]
    variance = sum(part for part, _ in parts)
    if variance < _NO_VARIANCE:
        return Difference(mean)
    distribution = stats.t(variance**2 / sum(part**2 / freedom for part, freedom in parts))
    margin = float(distribution.ppf(0.975) * variance**0.5)
    return Difference(
        mean, mean - margin, mean + margin, float(2 * distribution.sf(abs(mean) / variance**0.5))
    )
