"""The steps from examples to a model folder. They pass data through files, so any worker can take any step.

read      each shard -> word counts and embeddings
index     the counts -> the vocabulary, TF-IDF folds and the evidence
linear    each block of labels -> its support vector machines
kernels   the embeddings -> the meaning and context scorers
validate  the validation shards -> profiles
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy import sparse

from patray.artifacts import Location
from patray.classify.arrays import Floats, load_arrays, save_arrays
from patray.classify.classifier import Classifier
from patray.classify.evidence import Evidence
from patray.classify.examples import Examples
from patray.classify.features import Features, Vectors
from patray.classify.inputs import Input
from patray.classify.kernel import KernelScorer, Labelled, sample_size
from patray.classify.language import language_of
from patray.classify.linear import LinearScorer
from patray.classify.model import PATENTS, Card, ScorerName, load_part, save_part
from patray.classify.profiles import Validation, fit_profiles
from patray.classify.scorers import Parts
from patray.classify.shards import Shard, Shards, load_embedder
from patray.classify.views import View
from patray.classify.words import Vocabulary
from patray.errors import UsageError
from patray.evaluate.metrics import indicator
from patray.hub import model_folder

# The solver holds about 11 kB for each whole patent.
FOLD_PATENTS = 160_000
_BLOCK_LABELS = 16
_INVENTED_ID = "DEMO-"

Runner = Callable[[Callable[[Any], Any], Sequence[Any], str, bool], list[Any]]
"""Applies a step to items, in order. It is given the step's title, and whether a GPU would help."""


@dataclass(frozen=True)
class Fitting:
    shards: Shards
    card: Card

    @staticmethod
    def plan(examples: Examples, views: Sequence[View], work: Location, **facts: Any) -> "Fitting":
        """`facts` are the card's other values. The model is built in `work`/model."""
        patents = {split: examples.count(split) for split in ("train", "valid")}
        task = {"task": examples.task, "scheme": examples.scheme, "frequencies": examples.frequencies}
        card = Card.parse({**task, "views": views, "patents": patents, **facts})
        return Fitting(Shards(examples, views, card.embedder, work), card)

    @property
    def folder(self) -> Location:
        return self.shards.folder / "model"

    def fit_scorers(self, run: Runner) -> "Fitting":
        """Write all but the encoder and the card. The result's card has what the corpus showed."""
        shards = [*self.shards.of("train"), *self.shards.of("valid")]
        embedding = self.card.embedder is not None
        run(self.shards.write, shards, "Embedding" if embedding else "Reading", embedding)
        card = run(self._index, [None], "Indexing", False)[0]
        if "linear" in card.scorers:
            blocks = run(self._fit_block, range(0, len(card.labels), _BLOCK_LABELS), "Fitting words", False)
            save_part(self.folder, "linear", LinearScorer.join(blocks))
        if embedding:
            run(self._fit_kernel, ["meaning", "context"], "Fitting embeddings", False)
        return Fitting(self.shards, card)

    def validation(self) -> Validation:
        with_texts = self.card.method == "best" and "encoder" in self.card.scorers
        shards = self.shards.of("valid")
        return [(self.shards.features(shard, with_texts), self.shards.labels(shard)) for shard in shards]

    def validate(self, _: None = None) -> Card:
        """The finished card."""
        profiles = fit_profiles(Parts(self.folder, self.card), self.validation())
        if not profiles:
            raise UsageError("no validation patent has words in any field that the training patents have")
        return self.card.replace(profiles=profiles)

    def _index(self, _: None) -> Card:
        train = self.shards.of("train")
        coverage = np.zeros(len(self.card.views), int)

        def count(shard: Shard) -> sparse.csr_array:
            features = self.shards.features(shard)
            coverage[:] += features.present().sum(axis=0)
            return features.counts()

        vocabulary = Vocabulary.fit(map(count, train))
        if not len(vocabulary.buckets):
            raise UsageError("the training patents have no words to learn from")
        save_part(self.folder, "vocabulary", vocabulary)

        def weigh(shard: Shard) -> sparse.csr_array:
            words = self.shards.features(shard).vectors(vocabulary).words
            targets = indicator(self.shards.labels(shard), self.card.labels)
            save_arrays(self._weighed(shard), {"words": words, "targets": targets})
            return words

        save_part(self.folder, "evidence", Evidence.fit(map(weigh, train)))
        first = self.shards.patents(train[0])
        with (self.folder / PATENTS).writing() as draft, pq.ParquetWriter(draft, first.schema) as writer:
            for shard in train:
                writer.write_table(self.shards.patents(shard))
        covered = {view.name: int(n) for view, n in zip(self.card.views, coverage, strict=True)}
        views = [view for view in self.card.views if covered[view.name]]
        batch = next(self.shards.examples.batches("train", [view.input for view in views], stop=100))
        sample = " ".join(text[:200] for texts in batch.texts.values() for text in texts if text)
        invented = any(str(id).startswith(_INVENTED_ID) for id in first["id"].to_pylist())
        return self.card.replace(
            views=views, coverage=covered, language=language_of(sample), invented=invented
        )

    def _fit_block(self, start: int) -> LinearScorer:
        train = self.shards.of("train")
        count = -(-self.card.patents["train"] // FOLD_PATENTS)

        def fold(number: int) -> tuple[sparse.csr_array, sparse.csr_array]:
            # Every fold takes shards from all over the corpus, which may be sorted by date or by class.
            parts = [load_arrays(self._weighed(shard)) for shard in train[number::count]]
            targets = [part["targets"][:, start : start + _BLOCK_LABELS] for part in parts]
            return sparse.vstack([part["words"] for part in parts], "csr"), sparse.vstack(targets, "csr")

        return LinearScorer.fit(map(fold, range(count)), self.card.seed)

    def _fit_kernel(self, name: ScorerName) -> None:
        vocabulary = load_part(self.folder, "vocabulary", Vocabulary)
        train, patents = self.shards.of("train"), self.card.patents["train"]

        def labelled(parts: Sequence[tuple[Features, list[list[str]]]]) -> Labelled:
            vectors = Vectors.join([features.vectors(vocabulary) for features, _ in parts])
            return vectors, indicator([row for _, labels in parts for row in labels], self.card.labels)

        meaning = self.shards.features(train[0]).meaning()
        assert meaning is not None
        size = sample_size(patents, meaning.shape[1])
        corpus = (labelled([(self.shards.features(shard), self.shards.labels(shard))]) for shard in train)
        sample = labelled(list(self.shards.sample(size)))
        scorer = KernelScorer.fit(sample, corpus if size < patents else None, name == "context")
        save_part(self.folder, name, scorer)
        if name == "meaning" and self.card.embedder:
            load_embedder(model_folder(self.card.embedder)).save(self.folder / "embedder")

    def _weighed(self, shard: Shard) -> Location:
        return self.shards.folder / f"weighed-{shard.start}.safetensors"


@dataclass(frozen=True)
class TextScorer:
    """A classifier of one input, as the sweep scores them."""

    classifier: Classifier

    def scores(self, texts: Sequence[str]) -> Floats:
        """Probabilities [texts, labels]."""
        return self.classifier.probabilities({self.classifier.card.views[0].name: texts})


def fit_linear(examples: Examples, input: Input) -> TextScorer:
    """The `linear` method on one input, in this process and in memory."""
    with tempfile.TemporaryDirectory(prefix="patray-") as work:
        plan = Fitting.plan(
            examples, [View.of(input)], Location.of(work), method="linear", scorers=["linear"]
        )
        fitting = plan.fit_scorers(lambda step, items, *_: list(map(step, items)))
        return TextScorer(Classifier(fitting.folder, fitting.validate()))
