"""The examples of one training run, read once into files that any worker can load."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from patray.artifacts import Location
from patray.classify.arrays import load_arrays, save_arrays
from patray.classify.examples import Examples
from patray.classify.features import Features
from patray.classify.inputs import Input
from patray.classify.views import View
from patray.hub import model_folder

if TYPE_CHECKING:
    from patray.classify.embedder import Embedder

# Fusion and calibration have a few dozen weights, which more patents would not improve.
MOST_VALID = 5000
_FEWEST_ROWS, _MOST_ROWS = 250, 2000
_TITLE = Input.of("title")
_START_CHARACTERS = 8000


@dataclass(frozen=True)
class Shard:
    split: str
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Shards:
    examples: Examples
    views: Sequence[View]
    embedder: str | None
    folder: Location

    def of(self, split: str) -> list[Shard]:
        """All of the training split; of a large validation split, evenly spread stretches."""
        count = self.examples.count(split)
        rows = min(max(count // 30, _FEWEST_ROWS), _MOST_ROWS) if split == "train" else _FEWEST_ROWS
        step = rows if split == "train" else max(rows, rows * count // MOST_VALID)
        return [Shard(split, start, min(start + rows, count)) for start in range(0, count, step)]

    def write(self, shard: Shard) -> None:
        """Read and embed a shard's patents, unless an interrupted run already has."""
        if self._file(shard, "parquet").exists():
            return
        inputs = [_TITLE, *(view.input for view in self.views)]
        batches = list(self.examples.batches(shard.split, inputs, shard.start, shard.stop))
        texts = {i.name: [text for batch in batches for text in batch.texts[i.name]] for i in inputs}
        embedder = load_embedder(model_folder(self.embedder)) if self.embedder else None
        save_arrays(self._file(shard, "safetensors"), Features.read(self.views, texts, embedder).arrays)
        columns = {
            "id": pa.array([id for batch in batches for id in batch.ids], pa.string()),
            "title": pa.array(texts["title"], pa.string()),
            "labels": pa.array([labels for batch in batches for labels in batch.labels]),
        }
        self._file(shard, "parquet").write_table(pa.table(columns))

    def features(self, shard: Shard, with_texts: bool = False) -> Features:
        """Texts are not stored, so `with_texts` reads their starts from the corpus again."""
        texts: dict[str, list[str | None]] = {}
        if with_texts:
            inputs = [view.input for view in self.views]
            for batch in self.examples.batches(shard.split, inputs, shard.start, shard.stop):
                for name, column in batch.texts.items():
                    texts.setdefault(name, []).extend(text and text[:_START_CHARACTERS] for text in column)
        return Features(self.views, load_arrays(self._file(shard, "safetensors")), texts)

    def patents(self, shard: Shard) -> pa.Table:
        """Their `id`, `title` and `labels`."""
        return self._file(shard, "parquet").read_table()

    def labels(self, shard: Shard) -> list[list[str]]:
        return self.patents(shard)["labels"].to_pylist()

    def sample(self, count: int) -> Iterator[tuple[Features, list[list[str]]]]:
        """So many training patents, evenly spread, with their labels."""
        chosen = np.arange(count) * self.examples.count("train") // count
        for shard in self.of("train"):
            rows = chosen[chosen.searchsorted(shard.start) : chosen.searchsorted(shard.stop)] - shard.start
            if len(rows):
                labels = self.labels(shard)
                features = self.features(shard).select([view.name for view in self.views], rows)
                yield features, [labels[row] for row in rows]

    def _file(self, shard: Shard, suffix: str) -> Location:
        return self.folder / f"{shard.split}-{shard.start}-{shard.stop}.{suffix}"


@lru_cache(maxsize=1)
def load_embedder(folder: str) -> "Embedder":
    """Once for each process, however many shards it reads."""
    from patray.classify.embedder import Embedder

    return Embedder(folder)
