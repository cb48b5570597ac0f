"""Patents in, rows of predictions out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from patray.artifacts import Location
from patray.classify.classifier import NO_TEXT, Classifier, Verdict
from patray.classify.model import PATENTS, Card
from patray.corpus.table import Corpus, Piece
from patray.taxonomy.hierarchy import Level

if TYPE_CHECKING:
    from patray.summarize.reader import Summaries

INVENTED = "the model learned from the demo's invented patents, so its predictions mean nothing"

_TEXTS, _NUMBERS = pa.list_(pa.string()), pa.list_(pa.float64())
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "title": pa.string(),
        "labels": _TEXTS,
        "scores": _NUMBERS,
        "label_titles": _TEXTS,
        "ranked": _TEXTS,
        "ranked_scores": _NUMBERS,
        "ranked_titles": _TEXTS,
        "scheme": pa.string(),
        "reason": pa.string(),
        "flags": _TEXTS,
        "views": _TEXTS,
        "missing": _TEXTS,
        "similar": _TEXTS,
        "similar_scores": _NUMBERS,
        "similar_titles": _TEXTS,
        "similar_labels": _TEXTS,
        "cpc": _TEXTS,
        "ipc": _TEXTS,
        "main_ipc": pa.string(),
    }
)
_BATCH_ROWS = 256
_SPAN_ROWS = 8 * _BATCH_ROWS
_DIGITS = 4

Span = tuple[Piece, int, int]
"""A piece with the start and stop of some of its rows."""


def spans_of(corpus: Corpus) -> list[Span]:
    """The corpus in order, in units small enough to keep every worker busy."""
    pieces = corpus.pieces(_SPAN_ROWS)
    return [
        (p, start, min(start + _SPAN_ROWS, p.rows)) for p in pieces for start in range(0, p.rows, _SPAN_ROWS)
    ]


@dataclass
class Predictor:
    """It loads the model at first use, so it is small enough to send to a worker before that."""

    folder: Location
    card: Card
    level: Level
    top: int
    similar: int
    summaries: "Summaries | None" = None

    def read(self, span: Span) -> Iterator[pa.Table]:
        """The predictions for a span, a batch at a time."""
        piece, start, stop = span
        columns = list(dict.fromkeys(["id", "title", "cpc", "ipc", "main_ipc", *self.card.fields]))
        offset = 0
        for patents in piece.batches(columns, _BATCH_ROWS):
            if own := patents[max(start - offset, 0) : stop - offset]:
                yield self.predict(own)
            offset += len(patents)
            if offset >= stop:
                return

    def predict(self, patents: pa.Table) -> pa.Table:
        """`patents` has `id`, `title`, the three label columns and the model's fields."""
        texts = {view.name: view.input.texts(patents, self.summaries) for view in self.card.views}
        verdicts = self._classifier.classify(texts, self.level, self.similar)
        neighbours = pa.array([row for verdict in verdicts for row, _ in verdict.similar], pa.int64())
        known = iter(self._training.take(neighbours).to_pylist())
        parts = dict.fromkeys(part for view in self.card.views for part in view.input.parts)
        sources = {part: part.sources(patents) for part in parts}
        own = patents.select(["id", "title", "cpc", "ipc", "main_ipc"]).to_pylist()
        rows = []
        for at, (patent, verdict) in enumerate(zip(own, verdicts, strict=True)):
            read = {p for view in self.card.views if view.name in verdict.views for p in view.input.parts}
            missing = [part.name for part in parts if part not in read or not sources[part][at]]
            reason = verdict.reason
            if reason == NO_TEXT:
                unsummarized = [part.name for part in parts if part.prompt and sources[part][at]]
                reason = f"no {' or '.join(unsummarized)} was made" if unsummarized else self._no_text
            row = _carried(patent) | self._ranks(verdict) | _evidence(verdict, known)
            flags = [*verdict.flags, *[INVENTED] * self.card.invented]
            notes = {
                "reason": reason,
                "flags": flags,
                "views": verdict.views,
                "missing": [] if reason else missing,
            }
            rows.append(row | notes | {"scheme": self.card.scheme})
        return pa.Table.from_pylist(rows, SCHEMA)

    def _ranks(self, verdict: Verdict) -> dict[str, Any]:
        row: dict[str, Any] = {}
        sets = {("labels", "scores", "label_titles"): verdict.decided}
        sets["ranked", "ranked_scores", "ranked_titles"] = verdict.ranked[: self.top]
        for (symbols, scores, titles), entries in sets.items():
            row[symbols] = [symbol for symbol, _ in entries]
            row[scores] = [round(confidence, _DIGITS) for _, confidence in entries]
            row[titles] = [self.card.titles.get(symbol, "") for symbol, _ in entries if self.card.titles]
        return row

    @property
    def _no_text(self) -> str:
        return f"no text in {' or '.join(self.card.fields)}"

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier(self.folder, self.card)

    @cached_property
    def _training(self) -> pa.Table:
        return (self.folder / PATENTS).read_table().combine_chunks()


def _evidence(verdict: Verdict, known: Iterator[dict[str, Any]]) -> dict[str, Any]:
    patents = [next(known) for _ in verdict.similar]
    return {
        "similar": [patent["id"] for patent in patents],
        "similar_scores": [round(similarity, _DIGITS) for _, similarity in verdict.similar],
        "similar_titles": [patent["title"] or "" for patent in patents],
        "similar_labels": [" ".join(patent["labels"]) for patent in patents],
    }


def _carried(patent: dict[str, Any]) -> dict[str, Any]:
    """The input's own id, title and classes. A corpus that was never prepared may hold any type in them."""
    row: dict[str, Any] = {}
    for name, value in patent.items():
        items = [
            str(item) for item in (value if isinstance(value, list) else [value]) if item not in (None, "")
        ]
        row[name] = items if name in ("cpc", "ipc") else "; ".join(items) or None
    return row
