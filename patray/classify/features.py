"""Each view of some patents, read once, so that any selection of views can be scored without the text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from patray.classify.arrays import Flags, Floats, Integers, keep_largest, unit_rows
from patray.classify.views import View
from patray.classify.words import Vocabulary, count_words

if TYPE_CHECKING:
    from patray.classify.embedder import Embedder

# A third of a whole patent's distinct words. The rest add time and memory, and no accuracy.
WORDS_PER_PATENT = 300

Texts = Mapping[str, Sequence[str | None]]
"""By the view's name; None where a patent lacks it."""


@dataclass(frozen=True)
class Vectors:
    """What the scorers see."""

    words: sparse.csr_array
    """TF-IDF [patents, words]"""
    meaning: Floats | None
    """The mean of the views' sentence embeddings, [patents, width]."""
    starts: list[str]
    """The first two views' text, for a fine-tuned encoder."""

    @staticmethod
    def join(parts: Sequence["Vectors"]) -> "Vectors":
        meanings = [part.meaning for part in parts if part.meaning is not None]
        return Vectors(
            sparse.vstack([part.words for part in parts], "csr"),
            np.concatenate(meanings) if meanings else None,
            [start for part in parts for start in part.starts],
        )


@dataclass(frozen=True)
class Features:
    views: Sequence[View]
    arrays: Mapping[str, Any]
    """For each view: `NAME/words`, and where it has them `NAME/opening` and `NAME/meaning`."""
    texts: Texts

    @staticmethod
    def read(views: Sequence[View], texts: Texts, embedder: "Embedder | None") -> "Features":
        arrays: dict[str, Any] = {}
        for view in views:
            counts = arrays[f"{view.name}/words"] = count_words(texts[view.name])
            passages = [
                view.passage(text) if text and words else None
                for text, words in zip(texts[view.name], np.diff(counts.indptr), strict=True)
            ]
            if view.opening_weight:
                arrays[f"{view.name}/opening"] = count_words(passages)
            if embedder:
                arrays[f"{view.name}/meaning"] = embedder.embed(passages, view.tokens)
        return Features(views, arrays, texts)

    def select(self, names: Sequence[str], rows: Integers) -> "Features":
        """Some of the patents, as if they had only these views."""
        return Features(
            [view for view in self.views if view.name in names],
            {key: array[rows] for key, array in self.arrays.items() if key.rpartition("/")[0] in names},
            {name: [texts[row] for row in rows] for name, texts in self.texts.items() if name in names},
        )

    def present(self) -> Flags:
        """[patents, views]. A placeholder such as "-" or "n/a" has no word, and is no view."""
        return np.stack([np.diff(self.arrays[f"{view.name}/words"].indptr) > 0 for view in self.views], 1)

    def counts(self) -> sparse.csr_array:
        return sum(self.arrays[f"{view.name}/words"] for view in self.views)

    def familiarity(self, vocabulary: Vocabulary) -> Floats:
        """The share of each patent's running words that occur in the training set."""
        counts = self.counts()
        return vocabulary.known(counts).sum(axis=1) / np.maximum(counts.sum(axis=1), 1)

    def rarity(self, vocabulary: Vocabulary) -> Floats:
        """[patents, 2]: the mean IDF of the running words, and of the distinct ones.

        A recipe or a lease shares some word with some patent, but uses few that patents commonly do.
        """
        counts, rarest = self.counts(), vocabulary.idf.max()
        shortfalls = [
            vocabulary.known(words) @ (rarest - vocabulary.idf) / np.maximum(words.sum(axis=1), 1)
            for words in (counts, counts.sign())
        ]
        return rarest - np.stack(shortfalls, axis=1)

    def meaning(self) -> Floats | None:
        if f"{self.views[0].name}/meaning" not in self.arrays:
            return None
        return unit_rows(sum(v.meaning_weight * self.arrays[f"{v.name}/meaning"] for v in self.views))

    def vectors(self, vocabulary: Vocabulary) -> Vectors:
        """Each view is scaled alone before they are added, so that a long one drowns no other."""
        weights = {f"{view.name}/words": view.word_weight for view in self.views}
        weights |= {f"{v.name}/opening": v.opening_weight for v in self.views if v.opening_weight}
        words = sum(weight * vocabulary.vectors(self.arrays[key]) for key, weight in weights.items())
        columns = [self.texts[view.name] for view in self.views if view.name in self.texts]
        starts = ["\n".join([text for text in row if text][:2]) for row in zip(*columns, strict=True)]
        return Vectors(unit_rows(keep_largest(words, WORDS_PER_PATENT)), self.meaning(), starts)
