"""Streaming any Parquet file or folder of patents."""

import hashlib
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from patray.artifacts import MANIFEST, Location, Place, fingerprint, read_manifest
from patray.errors import UsageError

CORPUS_FORMAT = 1
_HASHED_BYTES = 1 << 22


@dataclass(frozen=True)
class Piece:
    """Consecutive row groups of one file: the unit of work that a Ray task reads for itself."""

    file: Location
    row_groups: tuple[int, ...]
    rows: int
    start: int
    """How many rows of the corpus come before it."""

    def batches(self, columns: Sequence[str], size: int = 512) -> Iterator[pa.Table]:
        """The rows in order. Ids are strings, and a column that this file lacks is all null."""
        with self.file.open() as source:
            parquet = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
            present = [name for name in dict.fromkeys(["id", *columns]) if name in parquet.schema_arrow.names]
            for batch in parquet.iter_batches(size, self.row_groups, present, use_threads=False):
                arrays = {name: batch[name] for name in present} | {"id": batch["id"].cast(pa.string())}
                yield pa.table(
                    {name: arrays.get(name, pa.nulls(len(batch), pa.string())) for name in columns}
                )


@dataclass(frozen=True)
class Corpus:
    """A corpus's files and shape, read from their footers. It holds no patents."""

    location: Location
    columns: tuple[str, ...]
    fingerprint: str
    """Changes when any file does."""
    files: tuple[tuple[Location, tuple[int, ...]], ...]
    """Each file with the sizes of its row groups."""

    @staticmethod
    def open(source: "Place | Corpus") -> "Corpus":
        if isinstance(source, Corpus):
            return source
        location = Location.of(source)
        columns: dict[str, None] = {}
        files, marks = [], []
        for file in _parquet_files(location):
            try:
                with file.open() as opened:
                    parquet = pq.ParquetFile(opened)
            except pa.ArrowInvalid:
                raise UsageError(
                    f"{file} is not Parquet; make a corpus of it with `patray prepare`"
                ) from None
            if "id" not in parquet.schema_arrow.names:
                raise UsageError(f"{file} has no 'id' column; `patray prepare` recognises other names")
            marks.append(_mark(file))
            columns.update(dict.fromkeys(parquet.schema_arrow.names))
            groups = range(parquet.metadata.num_row_groups)
            files.append((file, tuple(parquet.metadata.row_group(group).num_rows for group in groups)))
        return Corpus(location, tuple(columns), fingerprint(marks), tuple(files))

    @property
    def rows(self) -> int:
        return sum(sum(sizes) for _, sizes in self.files)

    def require(self, columns: Iterable[str]) -> None:
        for name in columns:
            if name not in self.columns:
                raise UsageError(f"{self.location} has no '{name}' column; it has {', '.join(self.columns)}")

    def pieces(self, rows: int = 10_000) -> list[Piece]:
        """The corpus in order, in pieces of about `rows` patents, or of one row group if that is larger."""
        pieces, start = [], 0
        for file, sizes in self.files:
            groups: list[int] = []
            held = 0
            for group, size in enumerate(sizes):
                groups.append(group)
                held += size
                if held and (held >= rows or group == len(sizes) - 1):
                    pieces.append(Piece(file, tuple(groups), held, start))
                    groups, held, start = [], 0, start + held
        return pieces

    def batches(self, columns: Sequence[str], size: int = 512) -> Iterator[pa.Table]:
        for piece in self.pieces():
            yield from piece.batches(columns, size)


def _parquet_files(location: Location) -> list[Location]:
    if not location.exists():
        raise UsageError(f"the corpus {location} does not exist")
    if not location.is_dir():
        return [location]
    if (location / MANIFEST).exists():
        # While `prepare` replaces a corpus, the folder holds parts of both.
        names = read_manifest(location, "corpus", CORPUS_FORMAT).get("files")
        if names is None:
            raise UsageError(f"the corpus {location} is unfinished; run `patray prepare` again")
        return [location / name for name in names]
    files = [
        location.at(info.path)
        for info in location.list(recursive=True)
        if info.is_file
        and info.extension.lower() in ("parquet", "pq")
        and not any(part[0] in "._" for part in posixpath.relpath(info.path, location.path).split("/"))
    ]
    if not files:
        raise UsageError(f"{location} holds no Parquet files; make a corpus with `patray prepare`")
    return files


def _mark(file: Location) -> str:
    """Stands for a file's contents: a hash of a small one, the size and time of a large one.

    Hashing keeps results valid when a file is copied or written again unchanged, but 2.6 million
    patents are too many to read for every command.
    """
    info = file.info()
    if file.is_local and info.size <= _HASHED_BYTES:
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return f"{info.size}@{info.mtime_ns}"
