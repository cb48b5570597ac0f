"""`evaluate`: a file of predictions against a corpus's true labels."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

from patray.artifacts import Location, Place
from patray.corpus.ids import parse_id
from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.evaluate.labels import Scheme, Task, choose_scheme, label_at, label_column, true_labels
from patray.evaluate.metrics import Counts, count_sets
from patray.evaluate.ranking import RankTally
from patray.progress import say
from patray.taxonomy.hierarchy import at_level

_COLUMNS = ("id", "labels", "scores", "ranked", "ranked_scores", "scheme")
_BATCH = 8192


def evaluate(
    predictions: Place,
    truth: Place,
    *,
    task: Task | None = None,
    scheme: Scheme | None = None,
    split: str | None = None,
) -> dict[str, Any]:
    """Score the predicted patents that have true labels, or only those of one `split`. Figures are 0 to 1.

    The task and the scheme default to those of the predictions.
    """
    file, corpus = Location.of(predictions), Corpus.open(truth)
    rows = _rows(file)
    first = list(islice(rows, _BATCH))
    if not first or not {"id", "labels"} <= first[0].keys():
        raise UsageError(f"{file} holds no predictions; it needs rows with 'id' and 'labels'")
    made_for = first[0].get("scheme")
    if scheme and made_for and scheme != made_for:
        raise UsageError(f"{file} holds {made_for.upper()} symbols, not {scheme.upper()}")
    symbols = [symbol for row in first for symbol in _listed(row["labels"])]
    task = task or ("subgroup" if symbols and all(label_at(s, "subgroup") for s in symbols) else "subclass")
    scheme = choose_scheme(corpus, task, scheme or made_for)
    known = _truth(corpus, task, scheme, split)

    counts, ranks, tally = Counts(), RankTally(), Counter[str]()
    seen: set[str] = set()
    rows = chain(first, rows)
    while batch := list(islice(rows, _BATCH)):
        predicted, true = [], []
        for row in batch:
            id = str(row["id"])
            if id in seen:
                raise UsageError(f"{file} has more than one row for {id}")
            seen.add(id)
            labels, its_split = known.get(id) or known.get(parse_id(id)[0]) or (None, None)
            if labels is None or not labels or (split and its_split != split):
                tally["not_in_truth" if labels is None else "other_split" if labels else "unlabelled"] += 1
                continue
            tally.update(patents=1, in_training_split=int(its_split == "train"))
            decided = _at_level(row["labels"], task, file)
            predicted.append(decided[:1] if task == "subgroup" else decided)
            true.append(labels)
            names, scores = ("ranked", "ranked_scores") if row.get("ranked") else ("labels", "scores")
            ranks.add(_at_level(row[names], task, file), _top_score(row.get(scores), file), labels)
        counts.add(count_sets(predicted, true))
    if not tally["patents"]:
        where = f"the {split} split of " if split else ""
        raise UsageError(
            f"no patent of {file} has {scheme.upper()} {task} labels in {where}{corpus.location}"
        )
    if tally["in_training_split"] and not split:
        say(f"{tally['in_training_split']:,} of these are training patents; --split test leaves them out")
    labels_seen = [node for node in counts.nodes if at_level(node, task)]
    return {
        "task": task,
        "scheme": scheme,
        **{
            key: tally[key]
            for key in ("patents", "unlabelled", "not_in_truth", "other_split", "in_training_split")
        },
        **counts.metrics(task, labels_seen),
        "macro_over": f"the {len(labels_seen):,} labels that are true or predicted for these patents",
        **ranks.metrics(),
    }


def _truth(
    corpus: Corpus, task: Task, scheme: Scheme, split: str | None
) -> dict[str, tuple[tuple[str, ...], Any]]:
    """Labels and split by id, as written and in its usual form."""
    corpus.require(["split"] if split else [])
    known: dict[str, tuple[tuple[str, ...], Any]] = {}
    shared: dict[Any, Any] = {}  # Millions of patents have few distinct label sets.
    for batch in corpus.batches(["id", "split", label_column(task, scheme)], _BATCH):
        answers = zip(true_labels(batch, task, scheme), batch["split"].to_pylist(), strict=True)
        for id, answer in zip(batch["id"].to_pylist(), answers, strict=True):
            known[id] = shared.setdefault(answer, answer)
            known.setdefault(parse_id(id or "")[0], known[id])
    return known


def _rows(file: Location) -> Iterator[Mapping[str, Any]]:
    """Any of the four forms that `predict` writes."""
    if not file.exists():
        raise UsageError(f"{file} does not exist")
    suffix = file.name.lower().rpartition(".")[2]
    if suffix not in ("csv", "jsonl", "xlsx"):
        table = Corpus.open(file)
        for batch in table.batches([name for name in _COLUMNS if name in table.columns], _BATCH):
            yield from batch.to_pylist()
        return
    with file.open() as source:
        if suffix == "xlsx":
            from openpyxl import load_workbook

            lines = load_workbook(source, read_only=True).worksheets[0].iter_rows(values_only=True)
            header = next(lines, ())
            rows: Iterator[Any] = (
                dict.fromkeys(header) | dict(zip(header, line, strict=False)) for line in lines
            )
        else:
            # Only ids and symbols are read, so a title in another encoding does no harm.
            text = io.TextIOWrapper(source, "utf-8-sig", "replace", newline="")
            rows = csv.DictReader(text) if suffix == "csv" else map(json.loads, filter(str.strip, text))
        try:
            yield from (row for row in rows if any(row.values()))
        except (json.JSONDecodeError, csv.Error, AttributeError) as error:
            raise UsageError(f"{file} is not as `patray predict` writes it: {error}") from None


def _listed(cell: Any) -> list[Any]:
    if isinstance(cell, list):
        return cell
    return [] if cell is None else [item.strip() for item in str(cell).split(";") if item.strip()]


def _at_level(cell: Any, task: Task, file: Location) -> list[str]:
    labels = []
    for symbol in _listed(cell):
        if not (label := label_at(symbol, task)):
            raise UsageError(f"{file} has the label {symbol!r}, which is no {task}")
        labels.append(label)
    return list(dict.fromkeys(labels))


def _top_score(cell: Any, file: Location) -> float | None:
    try:
        return next(map(float, _listed(cell)), None)
    except ValueError:
        raise UsageError(f"{file} has the scores {cell!r}, which are not numbers like 0.5") from None
