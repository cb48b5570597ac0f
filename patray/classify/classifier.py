"""A trained model at work on a batch of patents."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from patray.artifacts import Location
from patray.classify.arrays import Flags, Floats, Integers
from patray.classify.calibration import Ranking, Tree, choose, worth
from patray.classify.features import Features, Texts, Vectors
from patray.classify.language import NAMES, language_of
from patray.classify.model import Card, Profile
from patray.classify.scorers import Parts
from patray.classify.views import closest_selection
from patray.taxonomy.hierarchy import Level

NO_TEXT = "no text"
UNLIKE = "unlike the training patents"
# The language identifier is asked only about text with many unknown words: it errs on chemical names.
_FOREIGN_SHARE = 0.9
_LANGUAGE_CHARACTERS = 2000


@dataclass
class Verdict:
    """One patent. Symbols come with their confidence, best first; with a `reason` there are none."""

    ranked: list[tuple[str, float]] = field(default_factory=list)
    decided: list[tuple[str, float]] = field(default_factory=list)
    similar: list[tuple[int, float]] = field(default_factory=list)
    """Rows of the model's training patents."""
    views: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    reason: str | None = None


@dataclass(frozen=True)
class _Group:
    """The patents of a batch that share a profile."""

    rows: Integers
    profile: Profile
    features: Features
    vectors: Vectors
    ranking: Ranking
    confidence: Mapping[Level, Floats]

    def chosen(self) -> Flags:
        values = worth(self.confidence) if self.profile.fusion else self.ranking.probabilities
        return choose(values, self.profile.threshold)


class Classifier:
    def __init__(self, folder: Location, card: Card) -> None:
        self.card, self._tree = card, Tree(card.labels, card.task)
        self._frequencies = np.array(list(card.frequencies.values()))
        self._parts = parts = Parts(folder, card)
        # Loaded now, so that a damaged folder fails before any work and the folder may then go.
        self._vocabulary, self._evidence, self._embedder = parts.vocabulary, parts.evidence, parts.embedder
        self._scorers = parts.scorers

    def classify(self, texts: Texts, level: Level, similar: int = 0) -> list[Verdict]:
        """One verdict for each patent, at a level no finer than the model's."""
        features = Features.read(self.card.views, texts, self._embedder)
        present = features.present()
        verdicts = [Verdict(reason=NO_TEXT) for _ in present]
        for group in self._groups(features):
            nearest, chosen = self._evidence.nearest(group.vectors.words, similar), group.chosen()
            shares = group.features.familiarity(self._vocabulary)
            is_foreign = shares <= min(_FOREIGN_SHARE, group.profile.low_familiarity)
            is_rare = group.features.rarity(self._vocabulary) > group.profile.high_rarity
            for at, row in enumerate(group.rows):
                views = [view.name for view, has in zip(self.card.views, present[row], strict=True) if has]
                longest = max((texts[name][row] or "" for name in views), key=len)
                flags = self._language_flag(longest) if is_foreign[at] else []
                if not flags and (is_rare[at].any() or not shares[at]):
                    flags.append(UNLIKE)
                # A neural model may know a word that training never showed, but not another language.
                if not shares[at] and not (self.card.is_neural and flags == [UNLIKE]):
                    verdicts[row] = Verdict(
                        flags=flags, reason="none of its words occurs in the training set"
                    )
                    continue
                symbols = self._tree.symbols[level][group.ranking.columns[at]]
                ranked, decided = self._name(symbols, group.confidence[level][at], chosen[at])
                verdicts[row] = Verdict(ranked, decided, nearest[at], views, flags)
        return verdicts

    def probabilities(self, texts: Texts) -> Floats:
        """[patents, labels]: each candidate's confidence, and 0 for the other labels."""
        features = Features.read(self.card.views, texts, self._embedder)
        dense = np.zeros((len(features.present()), len(self._frequencies)), np.float32)
        for group in self._groups(features):
            dense[group.rows[:, None], group.ranking.columns] = group.confidence[self.card.task]
        return dense

    def _groups(self, features: Features) -> Iterator[_Group]:
        names, profiles = np.array([view.name for view in self.card.views]), self.card.profiles
        patterns, pattern_of = np.unique(features.present(), axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            if not pattern.any():
                continue
            rows, present = np.flatnonzero(pattern_of == number), names[pattern].tolist()
            profile = profiles[closest_selection(present, [p.views for p in profiles], self.card.views)]
            own = features.select(present, rows)
            vectors = own.vectors(self._vocabulary)
            if profile.fusion:
                ranking = profile.fusion.rank(self._parts.shortlist(vectors), self._frequencies)
            else:
                ranking = Ranking.of(self._scorers[0].scores(vectors))
            confidence = self._tree.confidence(ranking, profile.calibration)
            yield _Group(rows, profile, own, vectors, ranking, confidence)

    def _name(
        self, symbols: np.ndarray, confidence: Floats, chosen: Flags
    ) -> tuple[list[tuple[str, float]], list[tuple[str, float]]]:
        """The ranked nodes, and those that are decided: the best one and the chosen labels' ancestors."""
        order = np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence)]
        ranked = list(zip(symbols[order].tolist(), confidence[order].tolist(), strict=True))
        kept = {ranked[0][0], *(symbols[chosen].tolist() if self.card.task == "subclass" else ())}
        return ranked, [(symbol, value) for symbol, value in ranked if symbol in kept]

    def _language_flag(self, text: str) -> list[str]:
        language = language_of(text[:_LANGUAGE_CHARACTERS])
        if language == self.card.language:
            return []
        return [f"another language (probably {NAMES[language]}, not {NAMES[self.card.language]})"]
