"""Hierarchical and flat precision, recall and F1, after Kiritchenko et al.

A patent's labels are expanded with their ancestors, without a root, as a set. Micro scores pool the
counts of all patents. Macro scores are the mean of per-label F1, undefined values counting as zero.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from patray.evaluate.labels import Task
from patray.taxonomy.hierarchy import at_level, path


def with_ancestors(labels: Iterable[str]) -> list[str]:
    return sorted({node for label in labels for node in path(label)})


def indicator(sets: Sequence[Collection[str]], names: Sequence[str]) -> sparse.csr_array:
    """A 0/1 matrix [sets, names]."""
    column = {name: index for index, name in enumerate(names)}
    indices = np.array([column[name] for members in sets for name in members], np.int64)
    starts = np.cumsum([0, *map(len, sets)])
    return sparse.csr_array((np.ones(len(indices), np.int32), indices, starts), (len(sets), len(names)))


@dataclass
class Counts:
    """For each node of the hierarchy, how many patents had it right, were given it, and truly have it."""

    hits: Counter[str] = field(default_factory=Counter)
    predicted: Counter[str] = field(default_factory=Counter)
    true: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Counts") -> None:
        self.hits.update(other.hits)
        self.predicted.update(other.predicted)
        self.true.update(other.true)

    @property
    def nodes(self) -> list[str]:
        return sorted(self.predicted | self.true)

    def micro(self, nodes: Collection[str]) -> tuple[float, float, float]:
        """Precision, recall and F1, pooled over some nodes."""
        hits, predicted, true = (sum(c[n] for n in nodes) for c in (self.hits, self.predicted, self.true))
        return hits / max(predicted, 1), hits / max(true, 1), 2 * hits / max(predicted + true, 1)

    def macro(self, nodes: Collection[str]) -> float:
        f1 = (2 * self.hits[node] / max(self.predicted[node] + self.true[node], 1) for node in nodes)
        return sum(f1) / max(len(nodes), 1)

    def metrics(self, task: Task, labels: Sequence[str]) -> dict[str, float]:
        """Every figure, from 0 to 1.

        Macro figures average over `labels`, with their ancestors for hF1. Those named `_present`
        leave out the ones that no patent here truly has.
        """
        nodes, known = self.nodes, with_ancestors(labels)
        leaves = [node for node in nodes if at_level(node, task)]
        result = dict(zip(("micro_hP", "micro_hR", "micro_hF1"), self.micro(nodes), strict=True))
        result |= dict(zip(("micro_P", "micro_R", "micro_F1"), self.micro(leaves), strict=True))
        result |= {
            "macro_hF1": self.macro(known),
            "macro_F1": self.macro(labels),
            "macro_hF1_present": self.macro([node for node in known if self.true[node]]),
            "macro_F1_present": self.macro([label for label in labels if self.true[label]]),
        }
        if task == "subgroup":
            # With one five-level path a side, the share of the path that is right is the recall.
            result |= {"hAcc": result["micro_hR"], "Acc": result["micro_R"]}
        return result


class Truth:
    """Some patents' true labels, ready to judge any number of decisions over `labels`.

    A true label that is not among `labels` can never be predicted, and so counts as a miss.
    """

    def __init__(self, true: Sequence[Collection[str]], labels: Sequence[str]) -> None:
        self.nodes = with_ancestors({*labels, *(label for row in true for label in row)})
        self._true = indicator([with_ancestors(row) for row in true], self.nodes)
        self._ancestors = indicator([path(label) for label in labels], self.nodes)

    def count(self, decided: sparse.csr_array) -> Counts:
        """`decided` is a 0/1 matrix [patents, labels]."""
        totals = (matrix.sum(axis=0).tolist() for matrix in self._matrices(decided))
        return Counts(*(+Counter(dict(zip(self.nodes, total, strict=True))) for total in totals))

    def count_patents(self, decided: sparse.csr_array) -> NDArray[np.int64]:
        """[patents, 3]: the hits, predicted nodes and true nodes of each."""
        return np.stack([matrix.sum(axis=1) for matrix in self._matrices(decided)], axis=1)

    def _matrices(self, decided: sparse.csr_array) -> tuple[sparse.csr_array, ...]:
        predicted = (decided @ self._ancestors > 0).astype(np.int32)
        return predicted * self._true, predicted, self._true


def count_sets(predicted: Sequence[Collection[str]], true: Sequence[Collection[str]]) -> Counts:
    labels = sorted({label for row in predicted for label in row})
    return Truth(true, labels).count(indicator(predicted, labels))
