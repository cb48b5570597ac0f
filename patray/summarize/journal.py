"""Writing replies to storage as they arrive, finding them again, and merging their small files."""

import asyncio
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.fs as pafs

from patray.artifacts import Location
from patray.summarize.jobs import Reply
from patray.summarize.store import GROUP_ROWS, REPLIES, Store

FLUSH_INTERVAL_S = 0.75
_SEGMENT_ROWS = 20_000
_SEGMENT_FILES = 100
_SMALL_BYTES = 2 << 20
_MERGED_BYTES = 16 << 20


@dataclass
class _Segment:
    """A writer's latest rows, kept in memory so that it can merge their files without reading them."""

    tables: list[pa.Table] = field(default_factory=list)
    files: list[Location] = field(default_factory=list)


class Journal:
    """One writer's replies. Every file that it writes starts with the writer's name."""

    def __init__(self, store: Store, writer: str) -> None:
        self._store, self._writer = store, writer
        self._waiting: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._segments: dict[str, _Segment] = defaultdict(_Segment)
        self._files = 0
        self._lock = asyncio.Lock()

    def add(self, log: str, patent: str, key: bytes, reply: Reply) -> None:
        self._waiting[log].append({"id": patent, "key": key, "time": time.time(), **vars(reply)})

    async def flush(self) -> None:
        """Store all that was added. If storage fails, the rows stay for the next attempt."""
        async with self._lock:
            for log, waiting in list(self._waiting.items()):
                if rows := waiting[:]:
                    await asyncio.to_thread(self._write, log, rows)
                    del waiting[: len(rows)]

    def _write(self, log: str, rows: list[dict[str, Any]]) -> None:
        segment = self._segments[log]
        table = pa.Table.from_pylist(rows, REPLIES)
        self._files += 1
        file = self._store.replies(log) / f"{self._writer}-{self._files:08}.parquet"
        full = sum(map(len, segment.tables)) + len(table) >= _SEGMENT_ROWS
        if not full and len(segment.files) < _SEGMENT_FILES:
            write_replies(file, table)
            segment.tables.append(table)
            segment.files.append(file)
            return
        merged = pa.concat_tables([*segment.tables, table]).combine_chunks()
        write_replies(file, merged)
        self._segments[log] = _Segment() if full else _Segment([merged], [file])
        # A hundred deletions on object storage take seconds, and the next flush must not wait for them.
        threading.Thread(target=_delete, args=(segment.files,)).start()


def write_replies(file: Location, table: pa.Table) -> None:
    file.write_table(table, row_group_size=GROUP_ROWS, use_dictionary=False, write_statistics=False)


def _delete(files: Sequence[Location]) -> None:
    for file in files:
        # A file that stays only repeats rows, and `compact` merges it later.
        with suppress(OSError):
            file.fs.delete_file(file.path)


def _files(folder: Location) -> list[pafs.FileInfo]:
    return [info for info in folder.list() if info.extension == "parquet"]


def read_keys(folder: Location, writers: tuple[str, ...] = ("",)) -> tuple[list[Location], pa.Table]:
    """The files, and for each reply its `key`, `error`, `retry`, `file` and `row`. No summary is read.

    Successes come first and then failures, latest first, so the first match of a key is the one that counts.
    """

    def read(number: int, file: Location) -> pa.Table:
        table = file.read_table(["key", "error", "retry"])
        table = table.append_column("file", pa.array(np.full(len(table), number, np.int32)))
        return table.append_column("row", pa.array(np.arange(len(table), dtype=np.int32)))

    while True:
        files = [folder.at(info.path) for info in _files(folder) if info.base_name.startswith(writers)]
        try:
            with ThreadPoolExecutor(8) as pool:
                table = pa.concat_tables([_NO_KEYS, *pool.map(read, range(len(files)), files)])
        except FileNotFoundError:
            continue  # A writer merged it into a file that the next listing has.
        if table["error"].null_count < len(table):
            failures = table.filter(table["error"].is_valid())
            table = pa.concat_tables([table.filter(table["error"].is_null()), failures[::-1]])
        return files, table


_NO_KEYS = pa.schema(
    [*map(REPLIES.field, ["key", "error", "retry"]), ("file", pa.int32()), ("row", pa.int32())]
).empty_table()


def compact(folder: Location) -> None:
    """Merge the small files that writers left."""
    groups: list[list[Location]] = [[]]
    size = 0
    for info in _files(folder):
        if info.size < _SMALL_BYTES:
            if size > _MERGED_BYTES:
                groups.append([])
                size = 0
            groups[-1].append(folder.at(info.path))
            size += info.size
    for files in groups:
        if len(files) < 2:
            continue
        try:
            with ThreadPoolExecutor(8) as pool:
                table = pa.concat_tables(pool.map(Location.read_table, files))
        except FileNotFoundError:
            continue  # Its writer is still merging; the next run finishes the work.
        # A crash between a merge and its deletions leaves the same reply in two files.
        numbered = table.select(["key", "time"]).append_column("row", pa.array(np.arange(len(table))))
        first = numbered.group_by(["key", "time"]).aggregate([("row", "min")])["row_min"]
        # Names start with the time of their run, and the merged file keeps its place in that order.
        name = f"{files[-1].name.partition('-')[0]}-merged-{uuid.uuid4().hex[:12]}.parquet"
        write_replies(folder / name, table.take(np.sort(first.to_numpy())))
        _delete(files)
