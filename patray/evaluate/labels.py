"""What counts as a patent's true labels in each task."""

from collections import Counter
from functools import lru_cache
from typing import Literal

import pyarrow as pa

from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.taxonomy.hierarchy import Level, at_level
from patray.taxonomy.symbols import parse_symbol

Task = Literal["subclass", "subgroup"]
Scheme = Literal["cpc", "ipc"]

MIN_SUBGROUP_PATENTS = 7


def label_column(task: Task, scheme: Scheme) -> str:
    return "main_ipc" if task == "subgroup" else scheme


@lru_cache(maxsize=1 << 17)
def label_at(symbol: str, level: Level) -> str | None:
    """A symbol in any spelling, cut to a level. None if it is coarser than that, or no symbol."""
    canonical = parse_symbol(symbol)
    return at_level(canonical, level) if canonical else None


def true_labels(batch: pa.Table, task: Task, scheme: Scheme) -> list[tuple[str, ...]]:
    """Each patent's labels, sorted. An unlabelled patent has none."""
    column = label_column(task, scheme)
    labels = []
    for cell in batch[column].to_pylist():
        if isinstance(cell, str) and task == "subclass" and any(mark in cell for mark in ",;|\n"):
            raise UsageError(f"'{column}' holds text such as {cell[:40]!r}, not lists; run `patray prepare`")
        symbols = cell if isinstance(cell, list) else [cell]
        found = {label_at(str(symbol), task) for symbol in symbols if symbol}
        labels.append(tuple(sorted(filter(None, found))))
    return labels


def choose_scheme(corpus: Corpus, task: Task, scheme: Scheme | None) -> Scheme:
    """The scheme asked for, else the one that labels more patents; CPC in a tie."""
    if task == "subgroup":
        if scheme == "cpc":
            raise UsageError("the subgroup task predicts the main IPC symbol; it has no CPC form")
        scheme = "ipc"
    if scheme is None:
        present: list[Scheme] = [name for name in ("cpc", "ipc") if name in corpus.columns]
        if not present:
            raise UsageError(f"{corpus.location} has neither a 'cpc' nor an 'ipc' column")
        labelled: Counter[Scheme] = Counter()
        for batch in corpus.batches(present, 8192):
            labelled.update({name: sum(map(bool, batch[name].to_pylist())) for name in present})
        scheme = max(present, key=lambda name: labelled[name])
    corpus.require([label_column(task, scheme)])
    return scheme
