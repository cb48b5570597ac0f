"""The second step: deciding which patents stay, their splits, and the part that each goes to.

Merging and splitting need to see all patents at once. They see only the index, about a hundred bytes a
record; the text stays in the staged files.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from patray.corpus import splits as splitting
from patray.corpus.job import Job, Tally, skip_log
from patray.corpus.limits import MB
from patray.corpus.publish import OVERLAPS
from patray.corpus.record import SPLITS, Skip
from patray.corpus.splits import NO_DATE, NONE, TEST, Flags, Ints, day_number, per_group
from patray.corpus.stage import FIRST_REQUIRED, HAS_LABELS, HAS_TEXT, IN_COUNTRIES

PART_BYTES = 32 * MB
MOST_READERS = 4
"""A staged file that more parts draw on is first sorted by part, so that each reads only its own rows."""

PLAN = pa.schema(
    {"file": pa.string(), "batch": pa.int64(), "row": pa.int64(), "patent": pa.int64(), "split": pa.int64()}
)
"""For one part: where each of its runs of records is, in the order of its patents."""
ROUTES = pa.schema({"file": pa.string(), "row": pa.int64(), "part": pa.int64()})
_REQUESTS_AT_ONCE = 8
_NUMBERS = ("key", "count", "size", "has", "date", "split", "is_labels")


@dataclass
class _Index:
    """Arrays with an entry for each staged row."""

    numbers: dict[str, Ints]
    starts: Ints
    """Where each staged file's rows start, and where the last one's end."""
    links: Ints
    link_rows: Ints

    @staticmethod
    def load(job: Job, staged: list[str]) -> "_Index":
        def load(name: str) -> dict[str, Ints]:
            batch = job.load(f"{name}.index")
            arrays = {column: batch[column] for column in _NUMBERS}
            arrays |= {"links": batch["links"].flatten(), "link_counts": batch["links"].value_lengths()}
            # Copies, so that the ids and sources are freed.
            return {
                key: array.to_numpy(zero_copy_only=False).astype(np.int64) for key, array in arrays.items()
            }

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            files = list(pool.map(load, staged))
        starts = np.cumsum([0, *(len(file["key"]) for file in files)])
        joined = {key: np.concatenate([file.pop(key) for file in files]) for key in list(files[0])}
        link_rows = np.repeat(np.arange(starts[-1]), joined.pop("link_counts"))
        return _Index(joined, starts, joined.pop("links"), link_rows)


def make_plan(job: Job, staged: list[str]) -> Tally:
    index, tally = _Index.load(job, staged), Tally()
    numbers = index.numbers
    own = numbers["is_labels"] == 0
    # Label sources are staged last, so numbering by first appearance keeps the order of the input.
    keys, first, inverse = np.unique(numbers["key"], return_index=True, return_inverse=True)
    order = np.argsort(first)
    keys, first, patents = keys[order], first[order], np.argsort(order)[inverse]

    has = per_group(np.bitwise_or, patents, numbers["has"], 0)
    dates = per_group(np.minimum, patents, np.where(numbers["date"] > 0, numbers["date"], NO_DATE), NO_DATE)
    sides = per_group(np.bitwise_or, patents, (1 << numbers["split"]) >> 1, 0)
    given = per_group(np.maximum, patents, numbers["split"], NONE)
    keep, splits = own[first], np.zeros_like(given)
    reasons: dict[str, Flags] = {}
    if not job.predicting:
        for reason, fails in _filters(job, has, dates, given):
            reasons[reason], keep = keep & fails, keep & ~fails
        owners = np.concatenate([np.arange(len(keys)), patents[index.link_rows]])
        groups = splitting.connect(len(keys), owners, np.concatenate([keys, index.links]))
        labelled = has & HAS_LABELS != 0
        if keep.any():
            arrays = given[keep], groups[keep], keys[keep], dates[keep], labelled[keep]
            splits[keep] = splitting.assign(*arrays, job.settings)
        if job.settings.train_size is not None:
            reasons["not drawn for a split"], keep = keep & (splits == NONE), keep & (splits != NONE)
        overlaps = splitting.overlapping(splits, groups) | (keep & (sides & (sides - 1) != 0))
        if overlaps.any():
            tally.counts["overlaps"] = int(overlaps.sum())
            named = _named(job, staged, index.starts, first[overlaps])
            _list_overlaps(
                job, (id for _, id, _ in named), (sides | (1 << splits) >> 1)[overlaps], groups[overlaps]
            )

    _list_skips(job, staged, index, patents, reasons, tally)
    tally.counts["labels joined"] = int(numbers["count"][~own & keep[patents]].sum())
    tally.counts["labels unmatched"] = int(numbers["count"][~own & ~keep[patents]].sum())
    sizes = per_group(np.add, patents, numbers["size"], 0) * keep
    parts = np.full(len(keys), -1)
    parts[keep] = np.unique((np.cumsum(sizes) - sizes)[keep] // PART_BYTES, return_inverse=True)[1]
    tally.counts["parts"] = int(parts.max()) + 1
    tally.counts["scattered"] = _save_plan(job, staged, index.starts, patents, parts, splits)
    return tally


def _filters(job: Job, has: Ints, dates: Ints, given: Ints) -> Iterator[tuple[str, Flags]]:
    """Each reason to leave a patent out, and to which it applies. The first that applies is reported."""
    settings = job.settings
    ordinary = (given != TEST) | (not settings.test)
    language = "" if settings.language == "any" else f" in language '{settings.language}'"
    yield f"no text{language}", has & HAS_TEXT == 0
    if settings.countries:
        yield f"not from {' or '.join(settings.countries)}", ordinary & (has & IN_COUNTRIES == 0)
    if settings.date_from or settings.date_to:
        yield "no date", ordinary & (dates == NO_DATE)
    if settings.date_from:
        yield f"published before {settings.date_from}", ordinary & (dates < day_number(settings.date_from))
    if settings.date_to:
        yield f"published after {settings.date_to}", ordinary & (dates > day_number(settings.date_to))
    for bit, name in enumerate(settings.require):
        yield f"no {name}", has & (FIRST_REQUIRED << bit) == 0


def _named(job: Job, staged: list[str], starts: Ints, rows: Ints) -> Iterator[tuple[int, str, list[str]]]:
    """The id and the sources of some staged rows, which must be in order."""
    for name, start, chosen in zip(
        staged, starts, np.split(rows, np.searchsorted(rows, starts[1:])), strict=False
    ):
        if len(chosen):
            batch = job.load(f"{name}.index").take(chosen - start)
            yield from zip(
                chosen.tolist(), batch["id"].to_pylist(), batch["sources"].to_pylist(), strict=True
            )


def _list_skips(
    job: Job, staged: list[str], index: _Index, patents: Ints, reasons: dict[str, Flags], tally: Tally
) -> None:
    codes = np.full(len(patents), -1)
    for code, applies in enumerate(reasons.values()):
        codes[applies[patents]] = code
    names = list(reasons)
    with skip_log(job, "plan.skipped", tally) as log:
        for row, id, sources in _named(job, staged, index.starts, np.flatnonzero(codes >= 0)):
            for source in sources:
                log(Skip(source, names[codes[row]], id=id))


def _list_overlaps(job: Job, ids: Iterator[str], sides: Ints, groups: Ints) -> None:
    """`sides` has a bit for each split in which a patent was given. Relatives have the same group."""
    with (job.work / OVERLAPS).writing() as draft, draft.open("w", encoding="utf-8") as file:
        for id, bits, group in zip(ids, sides.tolist(), groups.tolist(), strict=True):
            given = [name for bit, name in enumerate(SPLITS[1:]) if bits >> bit & 1]
            file.write(json.dumps({"id": id, "splits": given, "group": group}, ensure_ascii=False) + "\n")


def _save_plan(job: Job, staged: list[str], starts: Ints, patents: Ints, parts: Ints, splits: Ints) -> int:
    """Write `plan` and `routes`, and return how many staged files need sorting by part."""
    rows = np.flatnonzero(parts[patents] >= 0)
    files = np.searchsorted(starts, rows, side="right") - 1
    patents, rows = patents[rows], rows - starts[files]
    batches, routes = np.zeros_like(rows), []
    names = [f"{name}.records" for name in staged]
    for file, these in enumerate(
        np.split(np.arange(len(rows)), np.searchsorted(files, range(1, len(staged))))
    ):
        targets, batch, sizes = np.unique(parts[patents[these]], return_inverse=True, return_counts=True)
        if len(targets) > MOST_READERS:
            these, batch = these[np.argsort(batch, kind="stable")], np.sort(batch)
            routes.append(pa.table([pa.repeat(staged[file], len(these)), rows[these], batch], schema=ROUTES))
            names[file] = f"{staged[file]}.sorted"
            batches[these], rows[these] = batch, np.arange(len(these)) - (np.cumsum(sizes) - sizes)[batch]
    job.save("routes", routes, ROUTES)

    order, file_names = np.argsort(patents, kind="stable"), pa.array(names)
    tables = (
        pa.table(
            [file_names.take(files[i]), batches[i], rows[i], patents[i], splits[patents[i]]], schema=PLAN
        )
        for i in np.split(order, np.flatnonzero(np.diff(parts[patents[order]])) + 1)
    )
    job.save("plan", tables, PLAN)
    return len(routes)
