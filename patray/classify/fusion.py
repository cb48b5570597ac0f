"""Several scorers' opinions as one probability: logistic regression over a patent's likeliest labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from patray.classify.arrays import Flags, Floats, Integers
from patray.classify.calibration import CANDIDATES, Ranking, fit_logistic, sigmoid
from patray.settings import Settings

# Quantiles of a scorer's values at which its slope may change: margins and regressions are not log odds.
_BENDS = (0.75, 0.95)
_TINY = 1e-9


@dataclass(frozen=True)
class Shortlist:
    columns: Integers
    """[patents, candidates]"""
    values: Floats
    """[patents, candidates, scorers]"""

    @staticmethod
    def of(opinions: Sequence[Floats]) -> "Shortlist":
        """From each scorer's [patents, labels]."""
        votes = sum(scores / (scores.std(axis=1, keepdims=True) + _TINY) for scores in opinions)
        count = min(CANDIDATES, opinions[0].shape[1])
        columns = np.sort(np.argpartition(-votes, count - 1, axis=1)[:, :count], axis=1)
        return Shortlist(columns, np.stack([np.take_along_axis(s, columns, 1) for s in opinions], -1))

    @staticmethod
    def join(parts: Sequence["Shortlist"]) -> "Shortlist":
        return Shortlist(
            np.concatenate([p.columns for p in parts]), np.concatenate([p.values for p in parts])
        )


class Fusion(Settings):
    """Each scorer gives its value, that value past each bend, and its best value for the patent."""

    means: list[float]
    deviations: list[float]
    bends: list[list[float]]
    weights: list[float]

    @staticmethod
    def fit(shortlist: Shortlist, right: Flags, frequencies: Integers) -> "Fusion":
        """`right` is [patents, candidates], and `frequencies` the training patents of each label."""
        values = shortlist.values.reshape(-1, shortlist.values.shape[-1]).astype(np.float64)
        means, deviations = values.mean(axis=0), values.std(axis=0) + _TINY
        bends = np.quantile((values - means) / deviations, _BENDS, axis=0)
        draft = Fusion(means=means.tolist(), deviations=deviations.tolist(), bends=bends.tolist(), weights=[])
        features = draft._features(shortlist, frequencies).reshape(len(values), -1)
        # Without evidence, the scorers count equally and a candidate is more likely wrong than right.
        prior = np.zeros(features.shape[1])
        prior[: len(means)], prior[-1] = 1.5 / len(means), -3
        return draft.replace(weights=fit_logistic(features, right.ravel(), prior).tolist())

    def rank(self, shortlist: Shortlist, frequencies: Integers) -> Ranking:
        logits = self._features(shortlist, frequencies) @ np.array(self.weights)
        return Ranking.of(sigmoid(logits), shortlist.columns)

    def _features(self, shortlist: Shortlist, frequencies: Integers) -> Floats:
        values = (shortlist.values - np.array(self.means)) / np.array(self.deviations)
        best = np.broadcast_to(values.max(axis=1, keepdims=True), values.shape)
        commonness = np.log(frequencies / frequencies.mean())[shortlist.columns, None]
        bent = [np.maximum(values - np.array(bend), 0) for bend in self.bends]
        return np.concatenate([values, *bent, best, commonness, np.ones_like(commonness)], axis=-1)
