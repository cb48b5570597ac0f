"""Downloading public data sets, with resumption and a checksum."""

import hashlib
import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from patray import __version__
from patray.artifacts import Location, Place
from patray.errors import PatrayError, Stopped, UsageError
from patray.progress import Progress

PIECE_BYTES = 1 << 24
RETRY_WAITS_S = (1, 2, 5, 15)
_TIMEOUT_S = 60


@dataclass(frozen=True)
class Download:
    file: str
    url: str
    md5: str
    credit: str


DATA_SETS = {
    "uspto-70k": Download(
        "bir_dataset_2022.zip",
        "https://zenodo.org/records/6992298/files/bir_dataset_2022.zip?download=1",
        "2c3eb45f98a93d42b2f14227b303e81b",
        "Pujari et al. (BIR 2022), Zenodo record 6992298, CC BY 4.0",
    )
}


@dataclass(frozen=True)
class FetchResult:
    path: str
    """The file, ready for `prepare`."""
    bytes: int
    downloaded: int
    """How many of them this call transferred."""
    credit: str

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def fetch(name: str, out: Place, url: str | None = None) -> FetchResult:
    """Download a data set into the folder `out`, unless it is there. `url` names a mirror of its file.

    The download is kept in pieces until it is whole, so it resumes on object storage too.
    """
    if name.lower() == "clef-ip":
        raise UsageError("CLEF-IP is licensed for non-commercial use and not fetched; see docs/datasets.md")
    if not (download := DATA_SETS.get(name.lower())):
        raise UsageError(f"unknown data set '{name}'; there is {', '.join(DATA_SETS)}")
    if url and not url.startswith(("http://", "https://")):
        raise UsageError("the URL must start with http:// or https://")
    folder = Location.output(out)
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; name a folder for the download")
    target, pieces = folder / download.file, folder / f".{download.file}.pieces"

    downloaded = 0
    if target.exists():
        if _md5([target]) != download.md5:
            raise PatrayError(f"{target} is there but has the wrong checksum; delete it and fetch again")
    else:
        downloaded = _download(url or download.url, pieces, download.file)
        files = [pieces.at(info.path) for info in _held(pieces)]
        if _md5(files) != download.md5:
            pieces.delete()
            raise PatrayError(f"the download of {download.file} has the wrong checksum and was discarded")
        with target.writing() as draft, draft.open("wb") as file:
            file.writelines(_blocks(files))
    pieces.delete()
    return FetchResult(str(target), target.info().size, downloaded, download.credit)


def _download(url: str, pieces: Location, title: str) -> int:
    """Add pieces until the file is whole, and return the bytes received. Progress renews the retries."""
    received, failures = [0], 0
    with Progress(f"Fetching {title}") as bar:
        while True:
            before = _held_bytes(pieces)
            try:
                _request(url, pieces, before, bar, received)
            except (OSError, http.client.HTTPException) as error:
                if isinstance(error, urllib.error.HTTPError):
                    if error.code == 416:  # Nothing lies beyond what is held.
                        return received[0]
                    if error.code < 500 and error.code not in (408, 429):
                        raise PatrayError(f"cannot fetch {title}: the server answered {error.code}") from None
                failures = 0 if _held_bytes(pieces) > before else failures + 1
                if failures > len(RETRY_WAITS_S):
                    kind = Stopped if before else PatrayError
                    raise kind(
                        f"cannot fetch {title} ({error}); run the same command again to resume"
                    ) from None
                time.sleep(RETRY_WAITS_S[max(failures - 1, 0)])
            else:
                return received[0]


def _request(url: str, pieces: Location, position: int, bar: Progress, received: list[int]) -> None:
    headers = {"User-Agent": f"patray/{__version__}"} | ({"Range": f"bytes={position}-"} if position else {})
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=_TIMEOUT_S) as reply:
        if reply.status != 206:  # The server starts again from the beginning.
            pieces.delete()
            position = 0
        total = None if reply.length is None else position + reply.length
        piece = bytearray()
        try:
            while block := reply.read1(1 << 18):
                piece += block
                received[0] += len(block)
                bar.update(position + len(piece), f"{(position + len(piece)) / 1e6:,.0f} MB", total)
                if len(piece) >= PIECE_BYTES:
                    (pieces / f"{position:012}").write_bytes(bytes(piece))
                    position, piece = position + len(piece), bytearray()
        finally:
            if piece:
                (pieces / f"{position:012}").write_bytes(bytes(piece))
        if total is not None and position + len(piece) < total:
            raise ConnectionError("the connection closed early")


def _held(pieces: Location) -> list[Any]:
    return [info for info in pieces.list() if info.base_name.isdecimal()]


def _held_bytes(pieces: Location) -> int:
    return sum(info.size for info in _held(pieces))


def _blocks(files: list[Location]) -> Iterator[bytes]:
    for file in files:
        with file.open() as source:
            while block := source.read(PIECE_BYTES):
                yield block


def _md5(files: list[Location]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for block in _blocks(files):
        digest.update(block)
    return digest.hexdigest()
