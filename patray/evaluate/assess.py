"""Judging one trained classifier from its saved scores: the threshold, then the test figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from patray.artifacts import Location
from patray.evaluate.decisions import THRESHOLDS, decide
from patray.evaluate.labels import Task
from patray.evaluate.metrics import Counts, Truth
from patray.taxonomy.hierarchy import at_level

# Training patents per label: a name and the fewest that belong under it.
FREQUENCY_BANDS = (("1000+", 1000), ("100-999", 100), ("10-99", 10), ("1-9", 1), ("unseen", 0))


@dataclass(frozen=True)
class Scored:
    """One split's patents with their true labels, and their scores [patents, labels] after `keep_likely`."""

    ids: list[str]
    true: list[tuple[str, ...]]
    scores: sparse.csr_array

    @staticmethod
    def join(parts: Sequence["Scored"]) -> "Scored":
        scores = sparse.vstack([part.scores for part in parts], format="csr")
        return Scored(
            [i for part in parts for i in part.ids], [t for part in parts for t in part.true], scores
        )

    def to_table(self, labels: Sequence[str]) -> pa.Table:
        starts = pa.array(self.scores.indptr, pa.int32())
        candidates = pa.array(labels).take(self.scores.indices)
        return pa.table(
            {
                "id": self.ids,
                "true": pa.array(self.true, pa.list_(pa.string())),
                "candidates": pa.ListArray.from_arrays(starts, candidates),
                "scores": pa.ListArray.from_arrays(starts, self.scores.data),
            }
        )


@dataclass(frozen=True)
class Judge:
    """The rules by which scores become results."""

    task: Task
    frequencies: Mapping[str, int]
    """Training patents per label, in the order of the score columns."""
    at_least_one: bool = True
    threshold: float | None = None
    """A fixed threshold, instead of the best one on validation."""

    def validate(self, valid: Scored) -> dict[str, Any]:
        """The `curve` over the nine thresholds, the chosen `threshold`, and the `valid` metrics there."""
        labels = list(self.frequencies)
        truth = Truth(valid.true, labels)

        def measure(threshold: float | None) -> dict[str, float]:
            return truth.count(decide(valid.scores, threshold, self.at_least_one)).metrics(self.task, labels)

        if self.task == "subgroup":
            return {"curve": [], "threshold": None, "valid": measure(None)}
        curve = [{"threshold": threshold, **measure(threshold)} for threshold in THRESHOLDS]
        threshold = self.threshold or max(curve, key=lambda point: point["micro_hF1"])["threshold"]
        return {"curve": curve, "threshold": threshold, "valid": measure(threshold)}

    def record(self, folder: Location, scored: Mapping[str, Scored], **facts: Any) -> dict[str, Any]:
        """Save each split's scores, then `result.json`, whose presence marks the run as finished."""
        labels = list(self.frequencies)
        result = facts | self.validate(scored["valid"])
        for split, patents in scored.items():
            table = patents.to_table(labels)
            if split == "test":
                truth = Truth(patents.true, labels)
                decided = decide(patents.scores, result["threshold"], self.at_least_one)
                counts = truth.count(decided)
                result |= {"test": counts.metrics(self.task, labels), **self._break_down(counts)}
                table = table.append_column("counts", pa.array(truth.count_patents(decided).tolist()))
            (folder / f"{split}.parquet").write_table(table)
        (folder / "result.json").write_json(result)
        return result

    def _break_down(self, counts: Counts) -> dict[str, Any]:
        """Micro hF1 within each section and flat F1 within each frequency band, with their true labels."""
        sections: dict[str, list[str]] = {}
        bands: dict[str, list[str]] = {name: [] for name, _ in FREQUENCY_BANDS}
        for node in counts.nodes:
            sections.setdefault(node[0], []).append(node)
            if at_level(node, self.task):
                seen = self.frequencies.get(node, 0)
                bands[next(name for name, fewest in FREQUENCY_BANDS if seen >= fewest)].append(node)

        def describe(groups: dict[str, list[str]]) -> dict[str, Any]:
            true = {
                name: sum(counts.true[n] for n in groups[name] if at_level(n, self.task)) for name in groups
            }
            return {
                name: {"f1": counts.micro(groups[name])[2], "true": true[name]}
                for name in groups
                if true[name]
            }

        return {"sections": describe(sections), "frequencies": describe(bands)}


def patent_counts(folder: Location) -> NDArray[np.int64]:
    """A recorded run's [test patents, 3] hits, predicted nodes and true nodes."""
    column = (folder / "test.parquet").read_table(["counts"])["counts"]
    return column.combine_chunks().flatten().to_numpy().reshape(-1, 3)
