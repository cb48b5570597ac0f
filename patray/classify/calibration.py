"""From a ranking of labels to confidence at every level of the hierarchy, and to a decided set."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from patray.classify.arrays import Flags, Floats, Integers
from patray.evaluate.labels import Task
from patray.taxonomy.hierarchy import LEVELS, Level, path

CANDIDATES = 32
_SURE = 1e-6
_UNCHANGED = (1.0, 0.0, 0.0)
_LEAST_SLOPE = 0.05
_SUMMED_RANKS = 5

Calibration = Mapping[Level, Sequence[float]]
"""For each level, the weights of a node's log odds, of the log of the patent's total, and of 1."""


@dataclass(frozen=True)
class Ranking:
    """Each patent's candidate labels, best first. Both arrays are [patents, candidates]."""

    columns: Integers
    probabilities: Floats

    @staticmethod
    def of(probabilities: Floats, columns: Integers | None = None) -> "Ranking":
        """From probabilities [patents, labels], or from those of some `columns`."""
        order = np.argsort(-probabilities, axis=1, kind="stable")[:, :CANDIDATES]
        best = order if columns is None else np.take_along_axis(columns, order, 1)
        return Ranking(best, np.take_along_axis(probabilities, order, 1).astype(np.float64))


class Tree:
    """A model's labels with their ancestors."""

    def __init__(self, labels: Sequence[str], task: Task) -> None:
        self.task, self.levels = task, LEVELS[: LEVELS.index(task) + 1]
        self.symbols = {
            level: np.array([path(s)[at] for s in labels]) for at, level in enumerate(self.levels)
        }
        self._nodes = {level: np.unique(s, return_inverse=True)[1] for level, s in self.symbols.items()}

    def truth(self, columns: Integers, true: Sequence[Collection[str]], level: Level) -> Flags:
        """Whether each candidate's ancestor at a level is right."""
        nodes = [{node for label in labels for node in path(label)} for labels in true]
        rows = zip(self.symbols[level][columns].tolist(), nodes, strict=True)
        return np.array([[symbol in right for symbol in symbols] for symbols, right in rows])

    def calibrate(self, ranking: Ranking, true: Sequence[Collection[str]]) -> dict[Level, list[float]]:
        """Platt scaling at each level, on validation patents."""
        calibration = {}
        for level in self.levels:
            features, first = self._features(ranking, level)
            right = self.truth(ranking.columns, true, level)
            weights = fit_logistic(features[first], right[first], np.array(_UNCHANGED))
            calibration[level] = weights.tolist() if weights[0] >= _LEAST_SLOPE else list(_UNCHANGED)
        return calibration

    def confidence(self, ranking: Ranking, calibration: Calibration) -> dict[Level, Floats]:
        """For each level, [patents, candidates]. A node's confidence stands at its best candidate alone."""
        confidence = {}
        for level in self.levels:
            features, first = self._features(ranking, level)
            values = sigmoid(features @ np.array(calibration[level])) * first
            if self.task == "subgroup":
                values /= np.maximum(values.sum(axis=1, keepdims=True), 1)
            confidence[level] = values
        return confidence

    def _features(self, ranking: Ranking, level: Level) -> tuple[Floats, Flags]:
        """[patents, candidates, 3], and which candidates are the first of their node."""
        nodes, own = self._nodes[level][ranking.columns], ranking.probabilities.clip(0, 1 - _SURE)
        same = nodes[:, :, None] == nodes[:, None, :]
        if self.task == "subgroup":
            joint = np.einsum("pij,pj->pi", same, own)
        else:
            joint = -np.expm1(np.einsum("pij,pj->pi", same, np.log1p(-own)))
        joint = joint.clip(_SURE**2, 1 - _SURE)
        total = np.log(own[:, :_SUMMED_RANKS].sum(axis=1, keepdims=True) + _SURE)
        features = np.broadcast_arrays(np.log(joint / (1 - joint)), total, 1.0)
        return np.stack(features, -1), (same.argmax(axis=2) == np.arange(nodes.shape[1])) & (own > 0)


def worth(confidence: Mapping[Level, Floats]) -> Floats:
    """The expected share that is right among the nodes that each candidate adds to those before it.

    A label in a new section also claims a class and that section, and hierarchical F1 counts all three.
    """
    levels = np.stack(list(confidence.values()))
    return levels.sum(axis=0) / np.maximum((levels > 0).sum(axis=0), 1)


def choose(values: Floats, threshold: float | None) -> Flags:
    """The best candidate, and with a threshold those whose value reaches it."""
    chosen = values.astype(np.float32) >= np.float32(np.inf if threshold is None else threshold)
    chosen[:, 0] = True
    return chosen


def sigmoid(logits: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -logits))


def fit_logistic(features: Floats, right: Flags, prior: Floats) -> Floats:
    """Logistic regression whose penalty pulls toward `prior`, so that a handful of patents leaves it sane."""

    def loss(weights: Floats) -> float:
        logits = features @ weights
        return (np.logaddexp(0, logits) - right * logits).sum() + ((weights - prior) ** 2).sum() / 2

    weights = prior
    for _ in range(50):
        chances = sigmoid(features @ weights)
        curvature = (features.T * (chances * (1 - chances))) @ features + np.eye(len(prior))
        step = np.linalg.solve(curvature, features.T @ (chances - right) + weights - prior)
        before = loss(weights)
        while loss(weights - step) > before and np.abs(step).max() > _SURE:
            step /= 2
        weights = weights - step
        if np.abs(step).max() < 1e-4:
            break
    return weights
