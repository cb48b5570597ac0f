"""The layout of a summaries folder.

`_replies` is the record of what was paid for. Its files have unique names and are never changed, and
one is removed only once another holds its rows. The visible table is derived from it, a whole file at
a time, so neither a crash nor a second writer can lose a reply.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq

from patray.artifacts import Location, claim_folder

KIND, FORMAT = "summaries", 1

TABLE = pa.schema(
    {
        "id": pa.string(),
        "field": pa.string(),
        "prompt": pa.string(),
        "model": pa.string(),
        "summary": pa.string(),
        "input_tokens": pa.int32(),
        "output_tokens": pa.int32(),
        "truncated": pa.bool_(),
        "finish_reason": pa.string(),
        "text_hash": pa.int64(),
        "request_hash": pa.int64(),
    }
)
REPLIES = pa.schema(
    {
        "id": pa.string(),
        "key": pa.binary(16),
        "summary": pa.string(),
        "error": pa.string(),
        "retry": pa.bool_(),
        "input_tokens": pa.int32(),
        "output_tokens": pa.int32(),
        "truncated": pa.bool_(),
        "finish_reason": pa.string(),
        "served_by": pa.string(),
        "dollars": pa.float64(),
        "time": pa.float64(),
    }
)
FAILURES = pa.schema({"id": pa.string(), "text_hash": pa.int64(), "reason": pa.string()})
REPEATED_ID = "an earlier patent has the same id"

GROUP_ROWS = 1024
"""Rows in a row group: the least that a lookup reads."""


@dataclass(frozen=True)
class Store:
    root: Location

    def create(self) -> None:
        claim_folder(self.root, KIND, FORMAT)
        # With this file the folder opens as a table before any summary is in it.
        if not (empty := self.root / "columns.parquet").exists():
            empty.write_table(TABLE.empty_table())

    def part(self, table: str, number: int) -> Location:
        return self.root / f"{table}.{number:05}.parquet"

    def parts(self, table: str) -> dict[int, pafs.FileInfo]:
        files = [info for info in self.root.list() if info.base_name.startswith(f"{table}.")]
        return {int(info.base_name.split(".")[-2]): info for info in files if info.extension == "parquet"}

    def replies(self, log: str) -> Location:
        return self.root / f"_replies/{log}"

    def failures(self, table: str) -> Location:
        return self.root / f"_failed/{table}.parquet"

    def read_failures(self, table: str) -> pa.Table:
        file = self.failures(table)
        return file.read_table() if file.exists() else FAILURES.empty_table()

    def entry(self, table: str) -> Location:
        """A table's field, prompt, model and counts."""
        return self.root / f"_tables/{table}.json"

    def entries(self) -> dict[str, dict[str, Any]]:
        return read_records(self.root / "_tables")

    @property
    def runs(self) -> Location:
        return self.root / "_runs"

    @property
    def batches(self) -> Location:
        return self.root / "_batches"

    @property
    def work(self) -> Location:
        return self.root / "_work"


def read_records(folder: Location) -> dict[str, dict[str, Any]]:
    """A folder's JSON files by stem. One that goes while they are read is left out."""
    records = {}
    for info in folder.list():
        if info.extension == "json":
            try:
                records[info.base_name.removesuffix(".json")] = folder.at(info.path).read_json()
            except FileNotFoundError:
                continue
    return records


def take_rows(file: Location, rows: Any, columns: list[str]) -> pa.Table:
    """Rows of a Parquet file by number, in the order given, reading only the row groups that hold them."""
    with file.open() as source:
        parquet = pq.ParquetFile(source)
        sizes = np.array([parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)])
        starts = sizes.cumsum() - sizes
        group = starts.searchsorted(rows, side="right") - 1
        needed, rank = np.unique(group, return_inverse=True)
        table = parquet.read_row_groups(needed.tolist(), columns, use_threads=False)
    return table.take((sizes[needed].cumsum() - sizes[needed])[rank] + rows - starts[group])
