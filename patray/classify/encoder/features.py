"""One worker's share of a split, tokenized once and passed through the frozen layers once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from patray.classify.encoder.engine import Engine
from patray.classify.encoder.packing import Indices, Layout, to_device
from patray.classify.encoder.settings import Reuse
from patray.classify.encoder.shelves import DiskShelf, Shelf, open_shelf
from patray.evaluate.metrics import indicator

# Scores come back in windows of this many patents, so no dense matrix of a whole split exists.
WINDOW = 2048


@dataclass(frozen=True)
class Tokenized:
    tokens: Sequence[NDArray[np.int32]]
    labels: Sequence[Sequence[str]]


class Features:
    """Rows are numbered from 0 within the share."""

    def __init__(self, engine: Engine, batches: Iterable[Tokenized], labels: Sequence[str]) -> None:
        self.engine = engine
        self._tokens = DiskShelf(1, torch.int32)
        self._activations: Shelf | None = None
        known = set(labels)
        lengths, targets, written = [np.zeros(0, np.int64)], [indicator([], labels)], 0
        for batch in batches:
            self._tokens.write(written, torch.from_numpy(np.concatenate(batch.tokens))[:, None])
            lengths.append(np.array([len(tokens) for tokens in batch.tokens]))
            targets.append(indicator([known.intersection(row) for row in batch.labels], labels))
            written += int(lengths[-1].sum())
        self.lengths: Indices = np.concatenate(lengths)
        self.targets: sparse.csr_array = sparse.vstack(targets, format="csr")
        self._starts = np.cumsum(self.lengths) - self.lengths
        self._shelved_at = np.zeros_like(self._starts)

    def __len__(self) -> int:
        return len(self.lengths)

    def windows(self) -> Iterator[Indices]:
        return (np.arange(start, min(start + WINDOW, len(self))) for start in range(0, len(self), WINDOW))

    def shelve(self, place: Reuse, advance: Callable[[int], None]) -> None:
        """Run the frozen layers, without dropout, and keep their output. `advance` is told of tokens done."""
        engine = self.engine
        shelf = open_shelf(place, int(self.lengths.sum()), engine.network.width, engine.dtype, engine.device)
        if shelf is None:
            return
        for window in self.windows():

            def fill(window: Indices = window) -> None:
                at = int(self._starts[window[0]])
                for part in engine.parts(self.lengths[window]):
                    state, layout = self.state(window[part])
                    shelf.write(at, state)
                    self._shelved_at[window[part]] = at + layout.starts
                    at += len(state)
                    advance(len(state))

            engine.within_memory(fill)
        self._activations = shelf

    def state(self, rows: Indices, dropout: bool = False) -> tuple[Tensor, Layout]:
        """What the trainable layers read, for rows that come longest first."""
        layout = Layout(self.lengths[rows], self.engine.device)
        if self._activations is not None:
            return to_device(
                self._activations.read(self._shelved_at[rows], layout.lengths), layout.device
            ), layout
        tokens = self._tokens.read(self._starts[rows], layout.lengths)[:, 0]
        return self.engine.lower(to_device(tokens, layout.device), layout, dropout), layout
