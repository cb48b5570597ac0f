"""The scorers of a model folder behind one interface. Torch is imported only for those that need it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from patray.artifacts import Location
from patray.classify.arrays import Floats
from patray.classify.evidence import Evidence
from patray.classify.features import Vectors
from patray.classify.fusion import Shortlist
from patray.classify.kernel import KernelScorer
from patray.classify.linear import LinearScorer
from patray.classify.model import Card, ScorerName, load_part
from patray.classify.words import Vocabulary

if TYPE_CHECKING:
    from patray.classify.embedder import Embedder


class Scorer(Protocol):
    def scores(self, vectors: Vectors) -> Floats:
        """[patents, labels]. Higher is likelier."""


class TunedScorer:
    """A fine-tuned encoder's probabilities."""

    def __init__(self, folder: Location, card: Card) -> None:
        from patray.classify.encoder.scorer import EncoderScorer

        assert card.encoder
        self._encoder = EncoderScorer(folder / "encoder", card.task, card.encoder)
        self._width = len(card.labels)
        column = {label: index for index, label in enumerate(card.labels)}
        self._columns = [column[label] for label in card.encoder_labels or card.labels]

    def scores(self, vectors: Vectors) -> Floats:
        scores = np.zeros((len(vectors.starts), self._width), np.float32)
        scores[:, self._columns] = self._encoder.scores(vectors.starts)
        return scores


@dataclass(frozen=True)
class Parts:
    """The files of a model folder, each loaded when it is first needed."""

    folder: Location
    card: Card

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return load_part(self.folder, "vocabulary", Vocabulary)

    @cached_property
    def evidence(self) -> Evidence:
        return load_part(self.folder, "evidence", Evidence)

    @cached_property
    def embedder(self) -> "Embedder | None":
        if self.card.embedder is None:
            return None
        from patray.classify.embedder import Embedder

        with (self.folder / "embedder").local_folder() as local:
            return Embedder(str(local))

    @cached_property
    def scorers(self) -> list[Scorer]:
        return [self._load(name) for name in self.card.scorers]

    def shortlist(self, vectors: Vectors) -> Shortlist:
        return Shortlist.of([scorer.scores(vectors) for scorer in self.scorers])

    def _load(self, name: ScorerName) -> Scorer:
        if name == "encoder":
            return TunedScorer(self.folder, self.card)
        if name == "linear":
            return load_part(self.folder, name, LinearScorer)
        return load_part(self.folder, name, KernelScorer)
