"""Where results live: paths on any PyArrow filesystem, whole-file writes, fingerprints and manifests."""

import hashlib
import json
import os
import posixpath
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq

from patray.errors import PatrayError, UsageError

MANIFEST = "_patray.json"


@cache
def _filesystem(root: str, query: str) -> pafs.FileSystem:
    if not root:
        return pafs.LocalFileSystem()
    try:
        return pafs.FileSystem.from_uri(f"{root}?{query}" if query else root)[0]
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"cannot open {root.rpartition('@')[2]}: {error}") from None


@dataclass(frozen=True, order=True, repr=False)
class Location:
    """A file or folder, local or in object storage. It means the same in every process."""

    path: str
    """The path as `fs` wants it: absolute, or starting with the bucket."""
    root: str = ""
    query: str = ""

    @staticmethod
    def of(target: "Place") -> "Location":
        """A path or URI to read. In a Ray job, a relative path is sought in storage, then in the upload."""
        stored = Location.output(target)
        if _is_in_job_upload(target) and not stored.exists() and Path(str(target)).exists():
            return Location(Path(str(target)).resolve().as_posix())
        return stored

    @staticmethod
    def output(target: "Place") -> "Location":
        """A path or URI to write. In a Ray job, a relative path goes under $PATRAY_STORAGE, or ~/patray."""
        if isinstance(target, Location):
            return target
        text = str(target)
        if _is_in_job_upload(text):
            return Location.output(os.environ.get("PATRAY_STORAGE") or Path.home() / "patray") / text
        if "://" not in text:
            return Location(Path(text).expanduser().resolve().as_posix())
        if text.startswith("file://"):
            return Location(pafs.FileSystem.from_uri(text)[1].rstrip("/"))
        uri = urlsplit(text)
        bucket = "" if uri.scheme in ("hdfs", "viewfs") else uri.netloc.rpartition("@")[2]
        return Location(bucket + uri.path.rstrip("/"), f"{uri.scheme}://{uri.netloc}", uri.query)

    def __truediv__(self, name: str) -> "Location":
        return Location(posixpath.normpath(f"{self.path}/{name}"), self.root, self.query)

    def __str__(self) -> str:
        """For messages: without credentials or options."""
        return f"{self.root.partition('://')[0]}://{self.path}" if self.root else self.path

    __repr__ = __str__

    @property
    def address(self) -> str:
        """For finding it again: with the options that name its server, and without credentials."""
        server = [
            pair for pair in parse_qsl(self.query) if pair[0] in ("endpoint_override", "scheme", "region")
        ]
        return f"{self}?{urlencode(server, safe=':/')}" if server else str(self)

    @property
    def fs(self) -> pafs.FileSystem:
        return _filesystem(self.root, self.query)

    @property
    def is_local(self) -> bool:
        return not self.root

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return self.at(posixpath.dirname(self.path))

    def at(self, path: str) -> "Location":
        """Another path on the same filesystem, such as one that `list` returned."""
        return Location(path, self.root, self.query)

    def info(self) -> pafs.FileInfo:
        return self.fs.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != pafs.FileType.NotFound

    def is_dir(self) -> bool:
        return self.info().type == pafs.FileType.Directory

    def list(self, recursive: bool = False) -> list[pafs.FileInfo]:
        """A folder's entries in path order; none if it does not exist."""
        selector = pafs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return sorted(self.fs.get_file_info(selector), key=lambda info: info.path)

    def delete(self) -> None:
        """Remove a file, or a folder with all it holds, if it exists."""
        with suppress(FileNotFoundError):
            (self.fs.delete_dir if self.is_dir() else self.fs.delete_file)(self.path)

    def open(self) -> pa.NativeFile:
        return self.fs.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def read_table(self, columns: "Any" = None) -> pa.Table:
        """One Parquet file."""
        with self.open() as file:
            return pq.ParquetFile(file).read(columns)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A local file to fill. It appears here, whole, when the block ends without an error."""
        folder = Path(self.parent.path if self.is_local else tempfile.gettempdir())
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".{uuid.uuid4().hex}.tmp"
        try:
            yield draft
            if self.is_local:
                draft.replace(self.path)
            else:
                # An object appears only when its upload completes.
                with draft.open("rb") as source, self.fs.open_output_stream(self.path, None) as sink:
                    shutil.copyfileobj(source, sink, 1 << 23)
        finally:
            draft.unlink(missing_ok=True)

    def write_bytes(self, data: bytes) -> None:
        with self.writing() as draft:
            draft.write_bytes(data)

    def write_json(self, value: Any) -> None:
        self.write_bytes(json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n")

    def write_table(self, table: pa.Table, **options: Any) -> None:
        with self.writing() as draft:
            pq.write_table(table, draft, **{"compression": "zstd", **options})

    def copy_folder(self, target: "Location") -> None:
        """Copy every file below this folder to the same place below `target`."""
        for info in self.list(recursive=True):
            if info.is_file:
                copy = target / posixpath.relpath(info.path, self.path)
                with copy.writing() as draft, self.at(info.path).open() as source:
                    source.download(str(draft), buffer_size=1 << 23)

    @contextmanager
    def local_folder(self) -> Iterator[Path]:
        """This folder on the local disk, for libraries that read nothing else."""
        if self.is_local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory(prefix="patray-") as scratch:
            self.copy_folder(Location(scratch))
            yield Path(scratch)


Place = str | os.PathLike[str] | Location


def _is_in_job_upload(target: Place) -> bool:
    """Whether a path would resolve inside Ray's temporary copy of a job's working directory."""
    text = str(target)
    relative = "://" not in text and not Path(text).expanduser().is_absolute()
    return relative and "working_dir_files" in Path.cwd().parts


def fingerprint(*parts: Any) -> str:
    """Sixteen hex digits that stand for JSON-like values and settings."""

    def plain(value: Any) -> Any:
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()[:16]


def read_manifest(folder: Location, kind: str, version: int) -> dict[str, Any]:
    """The manifest of a patray folder of this kind, in a format no newer than `version`."""
    if not folder.is_dir() or not (folder / MANIFEST).exists():
        problem = f"is not a patray {kind} folder" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {problem}")
    manifest = (folder / MANIFEST).read_json()
    if manifest["kind"] != kind:
        raise UsageError(f"{folder} is a patray {manifest['kind']} folder, not a {kind} folder")
    if manifest["format"] > version:
        raise PatrayError(f"{folder} was written by a newer patray; upgrade to open it")
    return manifest


def write_manifest(folder: Location, kind: str, version: int, /, **contents: Any) -> None:
    (folder / MANIFEST).write_json({**contents, "kind": kind, "format": version})


def claim_folder(folder: Location, kind: str, version: int) -> dict[str, Any]:
    """Make `folder` an output of this kind and return its manifest. Anyone else's files are refused."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; name a folder for the {kind}")
    names = [info.base_name for info in folder.list() if not info.base_name.startswith(".")]
    if MANIFEST not in names:
        if names:
            raise UsageError(f"{folder} holds files that patray did not write; name a new or empty folder")
        write_manifest(folder, kind, version)
    return read_manifest(folder, kind, version)
