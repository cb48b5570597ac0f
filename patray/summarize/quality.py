"""How summaries compare with the patents' own abstracts (the paper's Table 5), and how much they copy."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from patray.artifacts import fingerprint
from patray.corpus.table import Piece
from patray.summarize.jobs import is_blank
from patray.summarize.reader import Summaries
from patray.summarize.settings import QualitySettings

COPIED_RUN = 8
"""Words in a row. Shorter runs, such as "a method for", recur without any copying."""
_COPIES = 0.5
_SOURCE_CHARACTERS, _ABSTRACT_CHARACTERS = 300_000, 20_000
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
"""A word, or one character of Chinese or Japanese."""
_PAIRS = pa.schema({"summary": pa.string(), "abstract": pa.string(), "copied": pa.float64()})


def copied_share(summary: str, source: str) -> float:
    """The share of a summary's words that lie in a run of `COPIED_RUN` which its source also has."""
    words = _WORD.findall(summary.lower())
    original = f" {' '.join(_WORD.findall(source[:_SOURCE_CHARACTERS].lower()))} "
    run = min(COPIED_RUN, len(words))
    copied = np.zeros(len(words), bool)
    for start in range(len(words) - run + 1):
        if f" {' '.join(words[start : start + run])} " in original:
            copied[start : start + run] = True
    return float(copied.mean()) if words else 0.0


def rank(patent: str) -> str:
    """Orders patents at random but always alike, so that every table is judged on the same sample."""
    return fingerprint(patent)


@dataclass(frozen=True)
class Pairing:
    """Finds the summaries that can be scored, each with its abstract."""

    summaries: Summaries
    table: tuple[str, str, str]
    """Field, prompt name and model."""
    sample: frozenset[str] | None

    def pairs(self, piece: Piece) -> Iterator[pa.Table]:
        field = self.table[0]
        for batch in piece.batches(list(dict.fromkeys(["id", field, "abstract"]))):
            if self.sample is not None:
                batch = batch.filter([patent in self.sample for patent in batch["id"].to_pylist()])
            if not (rows := [row for row in batch.to_pylist() if not is_blank(row["abstract"])]):
                continue
            found = self.summaries.lookup(
                *self.table, [row["id"] for row in rows], [row[field] for row in rows]
            )
            pairs = [
                {
                    "summary": s,
                    "abstract": row["abstract"][:_ABSTRACT_CHARACTERS],
                    "copied": copied_share(s, row[field]),
                }
                for row, s in zip(rows, found, strict=True)
                if s is not None
            ]
            if pairs:
                yield pa.Table.from_pylist(pairs, _PAIRS)


class Scorer:
    """Turns a table of pairs into one row of sums."""

    def __init__(self, settings: QualitySettings) -> None:
        from rouge_score.rouge_scorer import RougeScorer

        self._rouge = RougeScorer(["rouge1", "rougeL"], use_stemmer=False)
        self._bert = None
        if settings.bertscore_model:
            from patray.summarize.bertscore import BertScorer

            self._bert = BertScorer(settings.bertscore_model, settings.bertscore_layer)

    def __call__(self, pairs: pa.Table) -> pa.Table:
        summaries, abstracts = pairs["summary"].to_pylist(), pairs["abstract"].to_pylist()
        words = [len(summary.split()) for summary in summaries]
        rouge = list(map(self._rouge.score, abstracts, summaries))
        sums = {
            "patents": len(pairs),
            "words": sum(words),
            "squared_words": sum(count**2 for count in words),
            "rouge1": sum(score["rouge1"].fmeasure for score in rouge),
            "rougeL": sum(score["rougeL"].fmeasure for score in rouge),
            "bertscore_f1": sum(self._bert.f1(summaries, abstracts)) if self._bert else 0,
            "copied": sum(pairs["copied"].to_pylist()),
        }
        return pa.table({name: [float(value)] for name, value in sums.items()})


def figures(sums: Mapping[str, float], settings: QualitySettings) -> dict[str, Any]:
    """Means over patents, from 0 to 1 apart from the word counts. Each is None if nothing was scored."""
    count = int(sums.get("patents", 0))
    names = ("words", "rouge1", "rougeL", "bertscore_f1", "copied")
    means = {name: sums[name] / count if count else None for name in names}
    words, deviation = means.pop("words"), None
    if words is not None:
        deviation = math.sqrt(max(sums["squared_words"] - count * words**2, 0) / max(count - 1, 1))
    if not settings.bertscore_model:
        means["bertscore_f1"] = None
    copied = means["copied"] or 0
    note = f"The model copies instead of summarizing: {copied:.0%} of the words are passages of its input."
    verdict = {"copies": copied > _COPIES, "note": note if copied > _COPIES else None}
    return {"patents": count, "words_mean": words, "words_std": deviation, **means, **verdict}
