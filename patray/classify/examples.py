"""A corpus as labelled texts that any worker can stream for itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from patray.artifacts import fingerprint
from patray.classify.inputs import Input, fields_of
from patray.corpus.table import Piece
from patray.evaluate.labels import Scheme, Task, label_column, true_labels

if TYPE_CHECKING:
    from patray.summarize.reader import Summaries

SPLITS = ("train", "valid", "test")
LEFT_OUT = -1


@dataclass(frozen=True)
class Batch:
    ids: list[str]
    labels: list[tuple[str, ...]]
    """True labels. Outside the training split some may be unknown to the classifier."""
    texts: dict[str, list[str | None]]
    """By the input's name."""


@dataclass(frozen=True)
class Examples:
    """Which patents train, validate and test. It holds a byte for each patent, and no text."""

    task: Task
    scheme: Scheme
    summaries: "Summaries | None"
    pieces: tuple[tuple[Piece, NDArray[np.int8]], ...]
    """With each row's index in SPLITS, or LEFT_OUT."""
    frequencies: Mapping[str, int]
    """Training patents per label, in label order."""
    census: Mapping[str, Mapping[str, int]]
    """For each split: `patents`, `labels`, `assignments`, `unseen` ones, and those left out by reason."""
    digests: Mapping[str, str]
    """For each input's name, a hash of the ids, splits, labels and texts."""

    @property
    def labels(self) -> list[str]:
        return list(self.frequencies)

    def count(self, split: str) -> int:
        return self.census[split]["patents"]

    def fingerprint(self, input: Input) -> str:
        """Changes exactly when what a classifier of this input would see does."""
        return fingerprint(self.task, self.scheme, self.digests[input.name])

    def batches(
        self, split: str, inputs: Sequence[Input], start: int = 0, stop: int | None = None, size: int = 512
    ) -> Iterator[Batch]:
        """The split's examples from `start` to `stop`, always in the same order."""
        stop = self.count(split) if stop is None else stop
        columns = ["id", label_column(self.task, self.scheme), *fields_of(inputs)]
        passed = 0
        for piece, splits in self.pieces:
            rows = np.flatnonzero(splits == SPLITS.index(split))
            rows, passed = rows[max(start - passed, 0) : max(stop - passed, 0)], passed + len(rows)
            if not len(rows):
                continue
            offset = 0
            for table in piece.batches(columns, size):
                here = (
                    rows[np.searchsorted(rows, offset) : np.searchsorted(rows, offset + len(table))] - offset
                )
                offset += len(table)
                if len(here):
                    chosen = table.take(here)
                    texts = {input.name: input.texts(chosen, self.summaries) for input in inputs}
                    yield Batch(chosen["id"].to_pylist(), true_labels(chosen, self.task, self.scheme), texts)
                if offset > rows[-1]:
                    break
