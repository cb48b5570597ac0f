"""Finding the input files, and dividing them into chunks of work."""

import bisect
import glob
import hashlib
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import accumulate, count
from pathlib import Path
from typing import IO, Any

import pyarrow.fs as pafs

from patray.artifacts import Location, Place
from patray.corpus.limits import MB, Expansion
from patray.corpus.readers.archives import is_clutter
from patray.corpus.readers.reading import BLOCK_BYTES, Source
from patray.corpus.record import Role, Skip
from patray.errors import UsageError

CHUNK_BYTES = 32 * MB
_FILE_COST_BYTES = 8_000
"""Opening a file takes about as long as reading this much."""
_PACKED = re.compile(r"\.(?:zip|7z|gz|tgz|bz2|xz|parquet|xlsx|\d{3})$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(?:zip|7z)(?:\.\d+)?$", re.IGNORECASE)
_DIVISIBLE = re.compile(r"\.(?:xml|parquet)$", re.IGNORECASE)
_VOLUME = re.compile(r"(.*\.(?:7z|zip)\.)(\d{3,4})", re.IGNORECASE)
_PACKING = 4
_MOST_PLACES = 100
_MOST_ARCHIVE_SHARES = 16
"""Each share reads the archive's whole directory."""


@dataclass(frozen=True)
class Chunk:
    """One task's work: a run of small files, or a share of a large one."""

    role: Role
    storage: Location
    paths: str
    """Joined by NUL, which at millions of files takes a quarter of a list's memory."""
    weight: int
    """Roughly the bytes of unpacked input."""
    share: tuple[int, int] = (0, 1)

    def sources(self) -> Iterator[Source | Skip]:
        for path in self.paths.split("\0"):
            file = self.storage.at(path)
            try:
                stream = _open(file)
            except (FileNotFoundError, PermissionError) as error:
                if not self.share[0]:
                    yield Skip(str(file), "cannot be opened", error.strerror or str(error))
                continue
            with stream:
                size = stream.seek(0, io.SEEK_END)
                stream.seek(0)
                yield Source(str(file), stream, Expansion(size), self.share)


@dataclass
class Inputs:
    """All files of a run, each once."""

    output: Location
    chunks: list[Chunk] = field(default_factory=list)
    places: list[Location] = field(default_factory=list)
    """The first inputs, by which to check that every node of a cluster sees them."""
    _digest: Any = field(default_factory=hashlib.sha256)
    _seen: set[int] = field(default_factory=set)

    @property
    def mark(self) -> str:
        """Changes with any file's name, size or time."""
        return self._digest.hexdigest()

    @property
    def weight(self) -> int:
        return sum(chunk.weight for chunk in self.chunks)

    def add(self, targets: Sequence[Place], role: Role) -> None:
        paths: list[str] = []
        weight, storage = 0, self.output

        def flush() -> None:
            nonlocal weight
            if paths:
                self.chunks.append(Chunk(role, storage, "\0".join(paths), weight))
            paths.clear()
            weight = 0

        for file, size in self._files(targets, role):
            cost = _FILE_COST_BYTES + size * (_PACKING if _PACKED.search(file.path) else 1)
            shares = math.ceil(cost / CHUNK_BYTES) if _DIVISIBLE.search(file.path) else 1
            if _ARCHIVE.search(file.path):
                shares = min(math.ceil(size / (4 * CHUNK_BYTES)), _MOST_ARCHIVE_SHARES)
            if (
                shares > 1
                or weight + cost > CHUNK_BYTES
                or (file.root, file.query) != (storage.root, storage.query)
            ):
                flush()
            storage = file
            if shares > 1:
                self.chunks += [
                    Chunk(role, file, file.path, cost // shares, (k, shares)) for k in range(shares)
                ]
            else:
                paths.append(file.path)
                weight += cost
        flush()

    def _files(self, targets: Sequence[Place], role: Role) -> Iterator[tuple[Location, int]]:
        """Each file with its size. An archive in volumes is one file, named by the first."""
        for target in targets:
            location, found = Location.of(target), False
            if location == self.output or self._is_output(location):
                raise UsageError(f"{location} is both input and output; name another folder for the corpus")
            for info in self._matches(location):
                file, infos, found = location.at(info.path), [info], True
                if _VOLUME.fullmatch(info.path) and (volumes := _volumes(file)):
                    infos = [volume.info() for volume in volumes]
                    file = volumes[0] if file in volumes else file
                # Test inputs are added first, so a folder of them inside another input stays the test split.
                if (identity := hash((role == "labels", file))) not in self._seen:
                    self._seen.add(identity)
                    self._digest.update(repr([role, *((i.path, i.size, i.mtime_ns) for i in infos)]).encode())
                    yield file, sum(info.size for info in infos)
            if not found:
                problem = "holds no files" if location.exists() else "does not exist"
                raise UsageError(
                    f"no file matches {location}"
                    if glob.has_magic(location.name)
                    else f"{location} {problem}"
                )

    def _is_output(self, location: Location) -> bool:
        return location.root == self.output.root and location.path.startswith(f"{self.output.path}/")

    def _matches(self, location: Location) -> Iterator[pafs.FileInfo]:
        pattern: list[str] = []
        while glob.has_magic(location.path) and not location.exists():
            location, pattern = location.parent, [location.name, *pattern]
        self.places += [location][: _MOST_PLACES - len(self.places)]
        for match in _glob(location, pattern):
            named = match.info()
            for info in [named] if named.is_file else _walk(match):
                below = info.path[len(match.path) :]
                if not is_clutter(below) and not self._is_output(match.at(info.path)):
                    yield info


def _walk(folder: Location, breadth: int = 1) -> Iterator[pafs.FileInfo]:
    """Files in path order. The top levels are listed one by one, so no listing holds millions of entries."""
    entries = folder.list(recursive=breadth > 100)
    folders = sum(not info.is_file for info in entries)
    for info in entries:
        if info.is_file:
            yield info
        elif breadth <= 100 and info.type == pafs.FileType.Directory and not is_clutter(f"{info.base_name}/"):
            yield from _walk(folder.at(info.path), breadth * folders)


def _glob(folder: Location, pattern: list[str]) -> Iterator[Location]:
    """The files and folders that a pattern's segments name below a folder, on any storage."""
    if pattern in ([], ["**"]):
        yield folder
        return
    if pattern[0] == "**":
        yield from _glob(folder, pattern[1:])
    for info in folder.list():
        if is_clutter(info.base_name + "/" * (not info.is_file)):
            continue
        if pattern[0] == "**" and not info.is_file:
            yield from _glob(folder.at(info.path), pattern)
        elif (
            pattern[0] != "**"
            and fnmatchcase(info.base_name, pattern[0])
            and not (info.is_file and pattern[1:])
        ):
            yield from _glob(folder.at(info.path), pattern[1:])


def _volumes(file: Location) -> list[Location]:
    """The unbroken run of volumes from .001 on, of the archive that this file belongs to."""
    volumes: list[Location] = []
    if name := _VOLUME.fullmatch(file.path):
        for number in count(1):
            if not (volume := file.at(f"{name[1]}{number:0{len(name[2])}}")).exists():
                break
            volumes.append(volume)
    return volumes


def _open(file: Location) -> IO[bytes]:
    volumes = _volumes(file)
    if file.is_local and file not in volumes:
        return Path(file.path).open("rb")
    return io.BufferedReader(_Joined(volumes if file in volumes else [file]), BLOCK_BYTES)


class _Joined(io.RawIOBase):
    """Files on any storage, read as one."""

    def __init__(self, files: list[Location]) -> None:
        self._files = [file.open() for file in files]
        self._starts = [0, *accumulate(file.size() for file in self._files)]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._starts[-1])[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        index = bisect.bisect_right(self._starts, self._position) - 1
        if index >= len(self._files):
            return 0
        data = self._files[index].read_at(len(buffer), self._position - self._starts[index])
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        for file in getattr(self, "_files", []):
            file.close()
        super().close()
