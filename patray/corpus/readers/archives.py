"""The members of archives and compressed files, as streams. Nothing is unpacked to disk."""

import bz2
import gzip
import lzma
import posixpath
import queue
import re
import tarfile
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from patray.corpus.readers.reading import Source, stream_of
from patray.corpus.record import Skip, Unreadable

COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_CLUTTER = re.compile(
    r"(?:^|/)(?:\.[^./]|__MACOSX/|~\$|_patray\.json$|_skipped\.jsonl$|_overlaps\.jsonl$|_work/|_SUCCESS$|Thumbs\.db$)"
)


def is_clutter(relative_path: str) -> bool:
    """Whether a path is what an operating system, an editor or patray itself leaves beside real files."""
    return bool(_CLUTTER.search(relative_path))


def decompressed(source: Source, opener: Callable[[IO[bytes]], Any]) -> Source:
    packed = source.suffix in (".gz", ".gzip", ".bz2", ".xz")
    return source.member(posixpath.splitext(source.name)[0] if packed else source.name, opener(source.stream))


def zip_members(archive: zipfile.ZipFile, source: Source) -> Iterator[Source | Skip]:
    members = [info for info in archive.infolist() if not info.is_dir() and not is_clutter(info.filename)]
    for info in sorted(members, key=lambda info: info.filename)[source.part_of(len(members))]:
        name = f"{source.name}/{info.filename}"
        try:
            source.expansion.check(info.file_size)
            if info.flag_bits & 1:
                raise Unreadable("encrypted", "unpack it with its password first")
            stream = archive.open(info)
        except Unreadable as problem:
            yield problem.at(name)
        except (zipfile.BadZipFile, NotImplementedError) as error:
            yield Skip(name, "damaged file", str(error))
        else:
            with stream:
                yield source.member(name, stream)


def tar_members(source: Source) -> Iterator[Source | Skip]:
    with tarfile.open(fileobj=source.stream, mode="r|") as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would grow to millions.
            name = f"{source.name}/{info.name.removeprefix('./')}"
            if info.isdir() or is_clutter(info.name):
                continue
            if info.isfile() and (stream := archive.extractfile(info)):
                yield source.member(name, stream)
            else:
                yield Skip(name, "not a file", "links and devices in archives are not followed")


def seven_zip_members(source: Source) -> Iterator[Source | Skip]:
    """py7zr pushes bytes at a writer, so it runs in a thread and hands them over through a short queue."""
    import py7zr

    handover: queue.Queue[str | bytes | Exception | None] = queue.Queue(maxsize=8)
    abandoned = threading.Event()
    following: str | bytes | Exception | None = None

    class Writer(py7zr.io.NullIO):
        def write(self, data: bytes | bytearray) -> int:
            put(bytes(data))
            return len(data)

    class Writers(py7zr.io.WriterFactory):
        def create(self, filename: str) -> Writer:
            put(filename)
            return Writer()

    def put(item: str | bytes | Exception | None) -> None:
        if abandoned.is_set():
            raise EOFError
        handover.put(item)

    def extract() -> None:
        with suppress(EOFError):
            try:
                archive.extract(targets=targets, factory=Writers())
            except Exception as error:
                put(error)
            else:
                put(None)

    def blocks() -> Iterator[bytes]:
        nonlocal following
        while isinstance(following := handover.get(), bytes):
            yield following

    try:
        archive = py7zr.SevenZipFile(source.seekable())
    except py7zr.PasswordRequired:
        raise Unreadable("encrypted", "unpack it with its password first") from None
    except Exception as error:  # py7zr lets through whatever a cut header causes.
        raise Unreadable("damaged file", f"the 7z archive is cut short or lacks a volume ({error})") from None
    if archive.needs_password():
        raise Unreadable("encrypted", "unpack it with its password first")
    files = [file for file in archive.files if not (file.is_directory or is_clutter(file.filename))]
    source.expansion.check(sum(file.uncompressed for file in files))
    targets = []
    for file in files[source.part_of(len(files))]:
        if file.filename.startswith("/") or ".." in file.filename.split("/"):
            yield Skip(f"{source.name}/{file.filename}", "not a file", "its path leads out of the archive")
        else:
            targets.append(file.filename)

    thread = threading.Thread(target=extract, daemon=True)
    thread.start()
    try:
        following = handover.get()
        while isinstance(following, str):
            name, content = f"{source.name}/{following}", blocks()
            yield source.member(name, stream_of(content))
            for _ in content:  # Whatever the reader left.
                pass
        if isinstance(following, Exception):
            yield Skip(source.name, "damaged file", f"not all of its files could be read ({following!r})")
    finally:
        abandoned.set()
        while thread.is_alive():
            with suppress(queue.Empty):
                handover.get(timeout=0.01)
