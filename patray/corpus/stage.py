"""The first step: reading a chunk of input into staged records, each with a few numbers to plan by."""

import hashlib
import pickle
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from patray.corpus.ids import match_key
from patray.corpus.job import Job, Tally, skip_log
from patray.corpus.limits import MB
from patray.corpus.readers.detect import read
from patray.corpus.readers.reading import Reading
from patray.corpus.record import LABEL_COLUMNS, SPLITS, Item, Record, Skip
from patray.corpus.sources import Chunk

STAGED_BYTES = 16 * MB
ROW_BYTES = 500
"""Added to each record's size, so that a file of bare labels stays small in memory too."""

HAS_TEXT, HAS_LABELS, IN_COUNTRIES, FIRST_REQUIRED = 1, 2, 4, 8
"""Bits of the index's `has`. Each required column has the next one."""

RECORDS = pa.schema({"records": pa.large_binary()})
INDEX = pa.schema(
    {
        "key": pa.int64(),
        "count": pa.int32(),
        "size": pa.int64(),
        "has": pa.int64(),
        "date": pa.int32(),
        "split": pa.int8(),
        "is_labels": pa.bool_(),
        "links": pa.list_(pa.int64()),
        "id": pa.string(),
        "sources": pa.list_(pa.string()),
    }
)
"""A row for each run of consecutive records about one patent. Dates are YYYYMMDD, and 0 if unknown."""


def stage_chunk(job: Job, work: tuple[int, Chunk]) -> Tally:
    number, chunk = work
    receipt = job.work / f"{number}.json"
    if receipt.exists():  # From a run that was interrupted.
        return Tally.loads(receipt.read_bytes())
    reading, tally = Reading(job.settings, chunk.role, job.predicting), Tally()
    is_labels = chunk.role == "labels"
    runs: list[list[Record]] = []
    held = 0

    def flush() -> None:
        nonlocal held
        name = f"{number}-{len(tally.staged)}"
        index = pa.Table.from_pylist([_describe(run, job, is_labels) for run in runs], INDEX)
        job.save(f"{name}.index", [index], INDEX)
        job.save(
            f"{name}.records", [pa.table([[pickle.dumps(run) for run in runs]], schema=RECORDS)], RECORDS
        )
        tally.staged.append(name)
        runs.clear()
        held = 0

    with skip_log(job, f"{number}.skipped", tally) as log:
        for item in _items(chunk, reading):
            tally.counts["labels seen" if is_labels else "seen"] += 1
            if isinstance(item, Skip):
                log(item, is_labels)
                continue
            item.source = item.source.encode(errors="replace").decode()
            tally.counts.update(f"read {name}" for name in item.texts)
            if (
                runs
                and (runs[-1][0].id, runs[-1][0].split) == (item.id, item.split)
                and held < 2 * STAGED_BYTES
            ):
                runs[-1].append(item)
            else:
                if held >= STAGED_BYTES:
                    flush()
                runs.append([item])
            held += _size(item)
        if runs:
            flush()
    tally.notes = reading.notes
    tally.counts.update({f"mapped {name}": 1 for name in reading.mapped})
    receipt.write_bytes(tally.dumps().encode())
    return tally


def _items(chunk: Chunk, reading: Reading) -> Iterator[Item]:
    for source in chunk.sources():
        yield from [source] if isinstance(source, Skip) else read(source, reading)


def _describe(run: list[Record], job: Job, is_labels: bool) -> dict[str, Any]:
    settings, first = job.settings, run[0]
    own = [] if is_labels else run
    texts = {name for record in own for name in record.texts}
    labels = {name for name in LABEL_COLUMNS for record in run if getattr(record, name)}
    date = min((record.date for record in own if record.date), default="")
    present = texts | labels | ({"date"} if date else set())
    key = match_key(first.id)
    has = HAS_TEXT * bool(texts) + HAS_LABELS * bool(labels) + IN_COUNTRIES * (key[:2] in settings.countries)
    has += sum(FIRST_REQUIRED << bit for bit, name in enumerate(settings.require) if name in present)
    links = [] if job.predicting else [link for record in own for link in _links(record)]
    return {
        "key": _hash(key),
        "count": len(run),
        "size": sum(map(_size, run)),
        "has": has,
        "date": int(date.replace("-", "") or 0),
        "split": 0 if is_labels else SPLITS.index(first.split),
        "is_labels": is_labels,
        "links": [_hash(link) for link in dict.fromkeys(links)],
        "id": first.id,
        "sources": [record.source for record in own],
    }


def _links(record: Record) -> Iterator[str]:
    """What ties a patent to others: named relatives, and identical text."""
    yield from record.links
    # Unrelated patents share titles such as "Semiconductor device", and single claims.
    names = [name for name in ("abstract", "claims", "description") if name in record.texts]
    for name in [] if record.sequence is not None else names or record.texts:
        text = record.texts[name]
        yield f"text {len(text)} " + text[:2_000].replace("\n", " ").casefold()


def _size(record: Record) -> int:
    return ROW_BYTES + sum(map(len, record.texts.values()))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
