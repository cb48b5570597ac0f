"""One pass over a corpus that decides which patents become examples, and refuses what cannot work."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from patray import runtime
from patray.artifacts import fingerprint
from patray.classify.examples import LEFT_OUT, SPLITS, Examples
from patray.classify.inputs import Input, fields_of
from patray.corpus.table import Corpus, Piece
from patray.errors import UsageError
from patray.evaluate.labels import MIN_SUBGROUP_PATENTS, Scheme, Task, label_column, true_labels

if TYPE_CHECKING:
    from patray.summarize.reader import Summaries

_SPLIT_NAMES = {"train": 0, "valid": 1, "validation": 1, "val": 1, "dev": 1, "test": 2, "": LEFT_OUT}
_REASONS = {
    "unlabelled": "no labels",
    "no_text": "no text",
    "rare_subgroup": f"a subgroup with under {MIN_SUBGROUP_PATENTS} training patents",
}


class EmptySplit(UsageError):
    """A split that the work needs has no usable patents."""


@dataclass
class _Findings:
    """What one piece holds."""

    splits: NDArray[np.int8]
    id_hashes: NDArray[np.uint64]
    first_labels: NDArray[np.bytes_]
    labels: Counter[tuple[int, str]] = field(default_factory=Counter)
    left_out: Counter[tuple[int, str]] = field(default_factory=Counter)
    unsummarized: Counter[str] = field(default_factory=Counter)
    digests: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Surveyor:
    task: Task
    scheme: Scheme
    inputs: Sequence[Input]
    summaries: "Summaries | None"
    complete: bool

    def __call__(self, assignment: tuple[Piece, Mapping[str, int]]) -> _Findings:
        """The assignment says which split each spelling in the `split` column means; `*` is any other."""
        piece, meanings = assignment
        found = _Findings(
            np.full(piece.rows, LEFT_OUT, np.int8), np.zeros(piece.rows, np.uint64), np.array([])
        )
        digests = {input.name: hashlib.sha256() for input in self.inputs}
        first_labels = [""] * piece.rows
        columns = ["id", "split", label_column(self.task, self.scheme), *fields_of(self.inputs)]
        row = -1
        for table in piece.batches(columns):
            texts = {input.name: input.texts(table, self.summaries) for input in self.inputs}
            labels = true_labels(table, self.task, self.scheme)
            splits = [_meaning(name, meanings, piece) for name in table["split"].to_pylist()]
            lacking = []
            for index, (id, split) in enumerate(zip(table["id"].to_pylist(), splits, strict=True)):
                row += 1
                if split == LEFT_OUT:
                    continue
                present = [column[index] is not None for column in texts.values()]
                if labels[index] and not all(present):
                    lacking.append(index)
                if not labels[index] or (present and not (all if self.complete else any)(present)):
                    found.left_out[split, "no_text" if labels[index] else "unlabelled"] += 1
                    continue
                found.splits[row], found.id_hashes[row] = split, _hash(id)
                first_labels[row] = labels[index][0]
                found.labels.update((split, label) for label in labels[index])
                for name, digest in digests.items():
                    digest.update(f"{id}\0{split}\0{labels[index]}\0{texts[name][index]}\0".encode())
            if lacking and self.summaries is not None:
                for part in {part for input in self.inputs for part in input.summarized}:
                    found.unsummarized[part.name] += len(
                        part.unsummarized(table.take(lacking), self.summaries)
                    )
        found.digests = {name: digest.hexdigest() for name, digest in digests.items()}
        if self.task == "subgroup":
            found.first_labels = np.array(first_labels, np.bytes_)
        return found


def survey(
    corpus: Corpus,
    task: Task,
    scheme: Scheme,
    inputs: Sequence[Input],
    summaries: "Summaries | None" = None,
    *,
    valid: Corpus | None = None,
    complete: bool = True,
    needs: Sequence[str] = ("train", "valid"),
) -> Examples:
    """The examples of a corpus, for inputs that have been resolved against `summaries`.

    With `complete`, a patent must have every input, so that all are compared on the same patents, and a
    summary that was never made is an error. Otherwise one input is enough. All of `valid`, if it is given,
    replaces the corpus's own validation split. Each split in `needs` must have patents.
    """
    for source in filter(None, [corpus, valid]):
        source.require([label_column(task, scheme), *fields_of(inputs)])
    if "split" not in corpus.columns and valid is None:
        raise UsageError(f"{corpus.location} has no 'split' column; `patray prepare` adds one")
    meanings = _SPLIT_NAMES if "split" in corpus.columns else {"*": 0}
    if valid is not None:
        meanings = {name: LEFT_OUT if split == 1 else split for name, split in meanings.items()}
    assignments = [(piece, meanings) for piece in corpus.pieces()]
    assignments += [(piece, {"*": 1}) for piece in valid.pieces()] if valid else []
    surveyor = _Surveyor(task, scheme, inputs, summaries, complete)
    findings = runtime.map_pieces(
        surveyor, assignments, [p.rows for p, _ in assignments], "Checking the corpus"
    )

    for name, count in sum((found.unsummarized for found in findings), Counter[str]()).items():
        if complete:
            raise UsageError(
                f"{count:,} patents have no summary of their present text for '{name}'; "
                "make them with `patray summarize`"
            )
    pieces = tuple((piece, found.splits) for (piece, _), found in zip(assignments, findings, strict=True))
    _refuse_repeats(pieces, findings)
    labels: Counter[tuple[int, str]] = Counter()
    left_out: Counter[tuple[int, str]] = Counter()
    for found in findings:
        labels.update(found.labels)
        left_out.update(found.left_out)
    fewest = MIN_SUBGROUP_PATENTS if task == "subgroup" else 1
    frequencies = {label: n for (split, label), n in sorted(labels.items()) if split == 0 and n >= fewest}
    if task == "subgroup":
        labels = Counter({key: n for key, n in labels.items() if key[1] in frequencies})
        kept = np.array(list(frequencies), np.bytes_)
        for found in findings:
            rare = (found.splits != LEFT_OUT) & ~np.isin(found.first_labels, kept)
            left_out.update((split, "rare_subgroup") for split in found.splits[rare].tolist())
            found.splits[rare] = LEFT_OUT

    census = {}
    for index, split in enumerate(SPLITS):
        own_labels = {label: n for (at, label), n in labels.items() if at == index}
        census[split] = {
            "patents": sum(int((splits == index).sum()) for _, splits in pieces),
            "labels": len(own_labels),
            "assignments": sum(own_labels.values()),
            "unseen": sum(n for label, n in own_labels.items() if label not in frequencies),
            **{reason: left_out[index, reason] for reason in _REASONS},
        }
        if split in needs and not census[split]["patents"]:
            causes = [
                f"{left_out[index, r]:,} have {text}" for r, text in _REASONS.items() if left_out[index, r]
            ]
            why = f"for the {scheme.upper()} {task} task: {', '.join(causes)}"
            advice = "; make splits with `patray prepare`" + (
                ", or give --valid" if "test" not in needs else ""
            )
            raise EmptySplit(
                f"the {split} split of {corpus.location} is empty{f' {why}' if causes else advice}"
            )
    digests = {input.name: fingerprint([found.digests[input.name] for found in findings]) for input in inputs}
    return Examples(task, scheme, summaries, pieces, frequencies, census, digests)


def split_of(name: object) -> str | None:
    """The split that a cell of the `split` column names, if any."""
    index = _SPLIT_NAMES.get(_spelling(name), LEFT_OUT)
    return None if index == LEFT_OUT else SPLITS[index]


def _spelling(name: object) -> str:
    return str(name or "").strip().lower()


def _meaning(name: object, meanings: Mapping[str, int], piece: Piece) -> int:
    split = meanings.get(_spelling(name), meanings.get("*"))
    if split is None:
        raise UsageError(f"{piece.file} has the split {name!r}; use train, valid or test")
    return split


def _hash(id: str | None) -> int:
    return int.from_bytes(hashlib.blake2b(str(id).encode(), digest_size=8).digest())


def _refuse_repeats(pieces: Sequence[tuple[Piece, NDArray[np.int8]]], findings: Sequence[_Findings]) -> None:
    """A patent that appears twice would be counted twice, or tested on after being trained on."""
    hashes = np.concatenate([np.zeros(0, np.uint64), *(f.id_hashes[f.splits != LEFT_OUT] for f in findings)])
    hashes.sort()
    repeated = hashes[1:][hashes[1:] == hashes[:-1]]
    for (piece, _), found in zip(pieces, findings, strict=True):
        for row in np.flatnonzero(np.isin(found.id_hashes, repeated[:1])):
            id = pa.concat_tables(piece.batches(["id"]))["id"][int(row)]
            raise UsageError(
                f"{len(repeated):,} ids appear more than once, such as {id} in {piece.file}; "
                "`patray prepare` merges them"
            )
