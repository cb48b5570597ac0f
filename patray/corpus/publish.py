"""Putting a finished corpus in place of the old one, on storage that may have no rename."""

import re
from typing import Any

from patray.artifacts import Location, read_manifest, write_manifest
from patray.corpus.table import CORPUS_FORMAT

WORK, SKIPPED, OVERLAPS = "_work", "_skipped.jsonl", "_overlaps.jsonl"
_PART = re.compile(r"part-\d{5,}-[0-9a-f]{8}\.parquet")


def publish(work: Location, out: Location, files: list[str], skip_files: list[str], **manifest: Any) -> None:
    """The manifest lists a corpus's files, so writing it is the one moment at which the corpus changes."""
    _join([work / name for name in skip_files], work / SKIPPED)
    lists = [name for name in (SKIPPED, OVERLAPS) if (work / name).exists()]
    try:
        for name in files + lists:
            (out.fs.move if out.is_local else out.fs.copy_file)((work / name).path, (out / name).path)
        write_manifest(out, "corpus", CORPUS_FORMAT, files=files, **manifest)
    finally:
        _remove_unlisted_parts(out)
    if OVERLAPS not in lists:
        (out / OVERLAPS).delete()
    (out / WORK).delete()


def sweep(out: Location) -> None:
    """Remove what an interrupted run has left. Files that patray did not write are never touched."""
    _remove_unlisted_parts(out)
    (out / WORK).delete()


def _remove_unlisted_parts(out: Location) -> None:
    listed = read_manifest(out, "corpus", CORPUS_FORMAT).get("files", [])
    for name in {info.base_name for info in out.list()} - set(listed):
        if _PART.fullmatch(name):
            (out / name).delete()


def _join(pieces: list[Location], target: Location) -> None:
    with target.writing() as draft, draft.open("wb") as file:
        for piece in pieces:
            with piece.open() as source:
                while block := source.read(1 << 22):
                    file.write(block)
