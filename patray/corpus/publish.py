"""Putting a finished corpus in place of the old one, on storage that may have no rename."""

import re
from typing import Any

from patray.artifacts import Location, write_manifest
from patray.corpus.table import CORPUS_FORMAT

WORK, SKIPPED, OVERLAPS = "_work", "_skipped.jsonl", "_overlaps.jsonl"
_PART = re.compile(r"part-\d{5,}-[0-9a-f]{8}\.parquet")


def publish(work: Location, out: Location, files: list[str], skip_files: list[str], **manifest: Any) -> None:
    """The manifest lists a corpus's files, so writing it is the one moment at which the corpus changes."""
    before = {info.base_name for info in out.list()}
    try:
        for name in files:
            (out.fs.move if out.is_local else out.fs.copy_file)((work / name).path, (out / name).path)
    except BaseException:
        for name in set(files) - before:
            (out / name).delete()
        raise
    _join([work / name for name in skip_files], out / SKIPPED)
    if (work / "overlaps").exists() and (work / "overlaps").info().size:
        _join([work / "overlaps"], out / OVERLAPS)
    else:
        (out / OVERLAPS).delete()
    write_manifest(out, "corpus", CORPUS_FORMAT, files=files, **manifest)
    sweep(out, files)


def sweep(out: Location, files: list[str]) -> None:
    """Remove scratch files and the parts of earlier corpora. Nothing else in the folder is touched."""
    for name in {info.base_name for info in out.list()} - set(files):
        if _PART.fullmatch(name) or name == WORK:
            (out / name).delete()


def _join(pieces: list[Location], target: Location) -> None:
    with target.writing() as draft, draft.open("wb") as file:
        for piece in pieces:
            with piece.open() as source:
                while block := source.read(1 << 22):
                    file.write(block)
