"""Reading a summaries folder from any process."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from patray.artifacts import Location, Place, fingerprint, read_manifest
from patray.errors import UsageError
from patray.summarize.jobs import is_blank, table_name, text_hash
from patray.summarize.prompts import PAPER_PROMPTS, Prompt
from patray.summarize.runs import is_live
from patray.summarize.store import FORMAT, KIND, Store, read_records, take_rows

NO_TEXT = "no text"
_COUNTS = ("done", "failed", "left", "empty")
_SPENT = ("dollars", "requests", "input_tokens", "output_tokens", "seconds")

Rows = NDArray[np.int64]
Version = tuple[Location, int, int]
"""A file with its size and time, so that what was cached of it is dropped when it changes."""


@dataclass(frozen=True)
class Summaries:
    """It holds only a location. Each process indexes a table on first use, at 12 bytes a row."""

    location: Location

    @staticmethod
    def open(source: "Place | Summaries") -> "Summaries":
        if isinstance(source, Summaries):
            return source
        location = Location.of(source)
        read_manifest(location, KIND, FORMAT)
        return Summaries(location)

    def available(self) -> list[tuple[str, str, str]]:
        """The field, prompt name and model of each table that holds summaries."""
        store = Store(self.location)
        return sorted(
            (e["field"], e["prompt"], e["model"]) for n, e in store.entries().items() if store.parts(n)
        )

    def prompt(self, name: str) -> Prompt:
        known = PAPER_PROMPTS | {
            e["prompt"]: e["prompt_text"] for e in Store(self.location).entries().values()
        }
        if name not in known:
            raise UsageError(f"{self.location} knows no prompt '{name}'; it knows {', '.join(known)}")
        return Prompt(name, known[name])

    def lookup(
        self, field: str, prompt: str, model: str, ids: Sequence[str], texts: Sequence[str | None]
    ) -> list[str | None]:
        """Each patent's summary, or None if it has none that was made from this text."""
        found: list[str | None] = [None] * len(ids)
        parts = self._parts(field, prompt, model)
        asked, rows, starts = _locate(parts, ids)
        part_of = starts.searchsorted(rows, side="right") - 1
        for part in np.unique(part_of):
            here = part_of == part
            table = take_rows(parts[part][0], rows[here] - starts[part], ["id", "text_hash", "summary"])
            for at, row in zip(asked[here].tolist(), table.to_pylist(), strict=True):
                if row["id"] == ids[at] and row["text_hash"] == text_hash(texts[at] or ""):
                    found[at] = row["summary"]
        return found

    def holding(self, field: str, prompt: str, model: str, ids: Iterable[str]) -> Iterator[str]:
        """Those of the ids that have a summary of some text. No summary is read."""
        parts, rest = self._parts(field, prompt, model), iter(ids)
        while batch := list(islice(rest, 10_000)):
            yield from (batch[at] for at in _locate(parts, batch)[0].tolist())

    def failed(
        self, field: str, prompt: str, model: str, ids: Sequence[str], texts: Sequence[str | None]
    ) -> list[str | None]:
        """Why each patent can have no summary of this text, or None. A blank text gives `NO_TEXT`."""
        file = Store(self.location).failures(table_name(field, prompt, model))
        info = file.info()
        reasons = _failures((file, info.size, info.mtime_ns)) if info.is_file else {}
        return [
            NO_TEXT if is_blank(text) else reasons.get((patent, text_hash(text or ""))) if reasons else None
            for patent, text in zip(ids, texts, strict=True)
        ]

    def fingerprint(self, field: str, prompt: str, model: str) -> str:
        """Changes when these summaries do, and only then."""
        checksum = sum(map(_checksum, self._parts(field, prompt, model))) % 2**64
        return fingerprint(field, prompt, model, checksum)

    def status(self) -> dict[str, Any]:
        """Counts for the corpus last summarized, and all that was ever spent: in total and by table."""
        store = Store(self.location)
        runs = read_records(store.runs)
        tables = []
        for name, entry in store.entries().items():
            counts = {count: entry["counts"][count] for count in _COUNTS}
            # Until its run has published, a table's counts are those from before it started.
            if tally := runs.get(entry.get("run", ""), {}).get("spent", {}).get(name):
                done = min(int(tally["requests"] - tally["failed"]), counts["left"])
                failed = min(int(tally["failed"]), counts["left"] - done)
                counts["done"] += done
                counts["failed"] += failed
                counts["left"] -= done + failed
            spent: Counter[str] = Counter()
            for run in runs.values():
                if tally := run["spent"].get(name):
                    requests = sum(other["requests"] for other in run["spent"].values())
                    spent.update(tally, seconds=run["seconds"] * tally["requests"] / max(requests, 1))
            names = {key: entry[key] for key in ("field", "prompt", "model")}
            tables.append(names | counts | {"spent": {key: spent[key] for key in _SPENT}})
        return {
            "running": any(map(is_live, runs.values())),
            **{count: sum(table[count] for table in tables) for count in _COUNTS},
            "spent": {key: sum(table["spent"][key] for table in tables) for key in _SPENT},
            "batches_waiting": len(read_records(store.batches)),
            "tables": tables,
        }

    def _parts(self, field: str, prompt: str, model: str) -> tuple[Version, ...]:
        parts = Store(self.location).parts(table_name(field, prompt, model))
        return tuple((self.location.at(info.path), info.size, info.mtime_ns) for info in parts.values())


def _locate(parts: tuple[Version, ...], ids: Sequence[str]) -> tuple[Rows, Rows, Rows]:
    """Which of the ids the table has, their rows in it, and where each part starts."""
    hashes, positions, starts = _index(parts)
    sought = _hash_ids(ids)
    slots = hashes.searchsorted(sought)
    asked = np.flatnonzero(slots < len(hashes))
    asked = asked[hashes[slots[asked]] == sought[asked]]
    return asked, positions[slots[asked]].astype(np.int64), starts


def _hash_ids(ids: Sequence[str]) -> Rows:
    # Python's own hash differs between processes, which is harmless: an index never leaves its process.
    return np.fromiter(map(hash, ids), np.int64, len(ids))


@lru_cache(maxsize=6)
def _index(parts: tuple[Version, ...]) -> tuple[Rows, NDArray[np.uint32], Rows]:
    """Sorted hashes of the ids, the position of each in the table, and where each part starts."""
    each = [_hash_ids(file.read_table(["id"])["id"].to_pylist()) for file, _, _ in parts]
    hashes = np.concatenate([np.empty(0, np.int64), *each])
    order = hashes.argsort(kind="stable").astype(np.uint32)
    return hashes[order], order, np.cumsum([0, *map(len, each)])


@lru_cache(maxsize=6)
def _failures(version: Version) -> dict[tuple[str, int], str]:
    return {(row["id"], row["text_hash"]): row["reason"] for row in version[0].read_table().to_pylist()}


def _checksum(version: Version) -> int:
    with version[0].open() as source:
        return int(pq.read_metadata(source).metadata[b"patray.checksum"])
