"""Finding what is missing, from hashes alone: neither patents nor summaries are held in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from patray.artifacts import Location, fingerprint
from patray.corpus.table import Piece
from patray.errors import UsageError
from patray.summarize.jobs import CHARACTERS_PER_TOKEN, Job, digest, is_blank
from patray.summarize.journal import read_keys
from patray.summarize.store import TABLE, Store, read_records

Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]

INDEX = pa.schema(
    {"id": pa.string(), "text_hash": pa.int64(), "key": pa.binary(16), "bytes": pa.int32(), "cut": pa.bool_()}
)
"""A row for each row of the corpus. `bytes` is the size of the text to send, and 0 for a blank one."""


def read_texts(piece: Piece, name: str) -> Iterator[pa.Table]:
    """`id` and `text`, in batches that stay small even if the texts are long."""
    for batch in piece.batches(["id", name], 512):
        texts = batch[name]
        if pa.types.is_dictionary(texts.type):
            texts = texts.cast(texts.type.value_type)
        if "string" not in str(texts.type).partition("<")[0] and texts.null_count < len(texts):
            raise UsageError(f"'{name}' in {piece.file} holds {texts.type}, not text")
        yield pa.table({"id": batch["id"], "text": texts.cast(pa.large_string())})


def scan(job: Job, pieces: Sequence[Piece]) -> pa.Table:
    """The `INDEX` of some of the corpus."""
    tables = [INDEX.empty_table()]
    for piece in pieces:
        for batch in read_texts(piece, job.field):
            if batch["id"].null_count:
                raise UsageError(f"{piece.file} has patents with no id; `patray prepare` gives them one")
            hashes, keys, sizes, cuts = [], [], [], []
            for text in batch["text"].to_pylist():
                whole = "" if is_blank(text) else text
                clipped = job.clip(whole)
                sent = clipped.encode()
                key, cut = job.key(sent), len(clipped) < len(whole)
                hashes.append((digest(whole.encode()) if cut or job.counter else key)[:8])
                keys.append(key)
                sizes.append(len(sent))
                cuts.append(cut)
            tables.append(
                pa.table([batch["id"], np.frombuffer(b"".join(hashes), "<i8"), keys, sizes, cuts], INDEX)
            )
    return pa.concat_tables(tables).combine_chunks()


def find(values: pa.ChunkedArray, among: pa.ChunkedArray) -> Rows:
    """Where each value first occurs, or -1."""
    return pc.index_in(values, value_set=among, skip_nulls=True).fill_null(-1).to_numpy().astype(np.int64)


def _pick(column: pa.ChunkedArray, rows: Rows) -> NDArray[np.generic]:
    """A column's values at `rows`, with zero for -1."""
    values = column.to_numpy()
    return np.append(values, values.dtype.type(0))[rows]


class Ledger:
    """Where each row of an index stands in a store. Every array has one item for each of its rows."""

    def __init__(self, store: Store, job: Job, index: pa.Table) -> None:
        self.index = index
        self.blank: Mask = index["bytes"].to_numpy() == 0
        ids = pc.if_else(self.blank, None, index["id"])
        self.first = find(index["id"], ids)
        """The first row with this id and some text. It stands for the id."""
        self.wanted: Mask = self.first == np.arange(len(index))
        self.repeated = ~self.wanted & ~self.blank

        keys = index["key"].combine_chunks()
        halves = np.frombuffer(keys.buffers()[1] or b"", "<i8")[2 * keys.offset :][: 2 * len(keys)]
        self.request_hash = halves[::2] ^ np.int64(int(fingerprint(job.log), 16) >> 1)

        self.table = _read_table_index(store, job.table)
        self.in_table = find(index["id"], self.table["id"])
        text_hash = index["text_hash"].to_numpy()
        self.same_text = (self.in_table >= 0) & (_pick(self.table["text_hash"], self.in_table) == text_hash)
        self.current = self.wanted & self.same_text
        # With no backend there is no request to compare, and any summary of this text will do.
        if job.settings.backend:
            self.current &= _pick(self.table["request_hash"], self.in_table) == self.request_hash

        self.files, self.replies = read_keys(store.replies(job.log))
        self.in_log = find(index["key"], self.replies["key"])
        failure = _pick(self.replies["error"].is_valid(), self.in_log).astype(bool)
        self.done = self.current | (self.wanted & (self.in_log >= 0) & ~failure)
        self.failed = self.wanted & ~self.done & failure
        self.retry = self.failed & _pick(self.replies["retry"], self.in_log).astype(bool)

        self.failures = store.read_failures(job.table)
        self.in_failures = find(index["id"], self.failures["id"])
        if not job.settings.backend:
            known = (self.in_failures >= 0) & (
                _pick(self.failures["text_hash"], self.in_failures) == text_hash
            )
            self.failed |= self.wanted & ~self.done & known
        self.left = self.wanted & ~self.done & ~self.failed

    def counts(self) -> dict[str, int]:
        masks = {"done": self.done, "failed": self.failed, "left": self.left, "empty": self.blank}
        masks |= {"repeated_ids": self.repeated, "to_retry": self.retry}
        return {name: int(mask.sum()) for name, mask in masks.items()}


def _read_table_index(store: Store, table: str) -> pa.Table:
    columns = ["id", "text_hash", "request_hash"]
    parts = [(-1, TABLE.empty_table().select(columns))]
    parts += [(n, store.root.at(info.path).read_table(columns)) for n, info in store.parts(table).items()]
    return pa.concat_tables(
        part.append_column("part", pa.array(np.full(len(part), number, np.int32))) for number, part in parts
    )


@dataclass
class Plan:
    """What one job still has to ask for."""

    counts: dict[str, int]
    rows: NDArray[np.uint32] = field(default_factory=lambda: np.empty(0, np.uint32))
    """Positions in the corpus, ascending, one for each distinct request."""
    requests: int = 0
    """How many of the rows are to be bought. The others wait in the Batch API, and are only collected."""
    input_tokens: int = 0
    retries: int = 0
    """How many of the rows have failed before."""


def survey(store: Store, job: Job, keep: Location | None, limit: int | None, *indexes: pa.Table) -> Plan:
    """Compare a corpus with a store. `keep` is where the joined index waits for publishing."""
    index = pa.concat_tables([INDEX.empty_table(), *indexes])[:limit]
    if keep is not None:
        keep.write_table(index, compression="none", use_dictionary=False)
    ledger = Ledger(store, job, index)
    again = ledger.failed if job.settings.retry_failed else ledger.retry
    missing = ledger.left | again if job.settings.backend else ledger.left
    submitted = find(index["key"], submitted_keys(store, job.log)) >= 0
    rows = np.flatnonzero(missing if job.settings.backend == "openai-batch" else missing & ~submitted)
    keys = index["key"].take(rows)
    rows = rows[find(keys, keys) == np.arange(len(rows))]
    new = rows[~submitted[rows]]
    # Bytes serve the quote better than characters: Chinese and Japanese take near a token for each.
    tokens = index["bytes"].to_numpy()[new] // CHARACTERS_PER_TOKEN
    total = int((np.minimum(tokens, job.room) if job.counter else tokens).sum()) + job.overhead * len(new)
    return Plan(ledger.counts(), rows.astype(np.uint32), len(new), total, int(again[rows].sum()))


def submitted_keys(store: Store, log: str) -> pa.ChunkedArray:
    """The requests of batches that have not been collected."""
    records = read_records(store.batches)
    files = [store.batches / f"{name}.parquet" for name, record in records.items() if record["log"] == log]
    chunks = [chunk for file in files for chunk in file.read_table(["key"])["key"].chunks]
    return pa.chunked_array([chunk.cast(pa.binary(16)) for chunk in chunks], pa.binary(16))
