"""The titles of symbols, from a table or from the official CPC title list."""

import csv
import gzip
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatch
from itertools import islice, zip_longest
from typing import IO

from patray.artifacts import Location, Place
from patray.errors import UsageError
from patray.taxonomy.hierarchy import path
from patray.taxonomy.symbols import parse_symbol

_TABLES = (".txt", ".tsv", ".csv")
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_MOST_BYTES = 200_000_000
_LONGEST_SYMBOL = 32
_COARSE = re.compile(r"[A-HY](?:\d\d)?|[A-HY]\d\d[A-Z][1-9]\d?")
_TITLE_HEADER = re.compile(
    r"(?:.*[ _])?(?:title|description|name|text|definition)s?(?:[ _(].*)?", re.IGNORECASE
)
_ASIDE = re.compile(r"\s*\((?:[^()]|\([^()]*\))*\)")
_REFERENCE = re.compile(r"\b[A-HY]\d\d")
_UNSHOWN = re.compile(r"\x1b\[[\d;]*m|[{}\x00-\x1f]")


def read_titles(sources: Sequence[Place]) -> dict[str, str]:
    """Titles by canonical symbol. Where several sources have one, the first wins.

    A source is a table with the symbol in one column and the title in another, plain or gzipped,
    or a workbook, zip or folder of such tables.
    """
    titles: dict[str, str] = {}
    for source in map(Location.of, sources):
        if not source.exists():
            raise UsageError(f"the title table {source} does not exist")
        try:
            found = {symbol: title for rows in _tables(source) for symbol, title in _titles(rows)}
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, csv.Error) as error:
            raise UsageError(f"cannot read the titles in {source}: {error}") from None
        if not found:
            raise UsageError(f"{source} has no rows with a symbol such as A61B and then its title")
        titles = found | titles
    return titles


def titles_for(labels: Iterable[str], titles: Mapping[str, str]) -> dict[str, str]:
    """The titles of some labels and their ancestors. One that only continues its group's gets that first."""
    named = {}
    for node in sorted({node for label in labels for node in path(label)}):
        group = titles.get(f"{node.partition('/')[0]}/00") or titles.get(node.partition("/")[0])
        title = titles.get(node) or (group if node.endswith("/00") or "/" not in node else None)
        if title:
            named[node] = f"{group} … {title}" if group and title != group and title[0].islower() else title
    return named


def _tables(source: Location) -> Iterator[Iterable[Sequence[object]]]:
    if source.is_dir():
        for info in source.list(recursive=True):
            if _is_table(info.base_name):
                yield from _tables(source.at(info.path))
        return
    with source.open() as file:
        data = _bounded(file, source)
    if data.startswith(b"\x1f\x8b"):
        data = _bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), source)
    if not data.startswith(b"PK\x03\x04"):
        yield _rows(data)
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    if "xl/workbook.xml" in archive.namelist():
        from openpyxl import load_workbook

        yield from (
            sheet.values for sheet in load_workbook(io.BytesIO(data), True, data_only=True).worksheets
        )
    for name in archive.namelist():
        if _is_table(name.rpartition("/")[2]):
            yield _rows(_bounded(archive.open(name), source))


def _is_table(name: str) -> bool:
    return name.lower().endswith(_TABLES) and not fnmatch(name, "[._]*")


def _bounded(stream: IO[bytes] | gzip.GzipFile, source: Location) -> bytes:
    data = stream.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise UsageError(f"{source} is over {_MOST_BYTES // 10**6} MB, which no table of titles is")
    return data


def _rows(data: bytes) -> Iterator[list[str]]:
    """Split at the separator that gives the most rows a symbol."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)["encoding"]
    text = data.decode(found or "utf-8", "replace")
    # The official list is not quoted, yet some of its titles start with a quotation mark.
    is_official = re.match(r"[A-HY][\w/]*\t\d*\t", text)

    def split(separator: str) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        if is_official:
            return (line.split("\t") for line in lines)
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    return split(max("\t;,|", key=lambda separator: len([*_titles(islice(split(separator), 200))])))


def _titles(rows: Iterable[Sequence[object]]) -> Iterator[tuple[str, str]]:
    """A row's symbol is its finest, since tables may also have columns for the section or the parent."""
    header: list[str] = []
    named: list[int] = []
    is_started = False
    for row in rows:
        cells = ["" if cell is None else " ".join(str(cell).split()) for cell in row]
        own = [cell for cell, name in zip_longest(cells, header, fillvalue="") if "parent" not in name]
        symbols = [symbol for cell in own if len(cell) <= _LONGEST_SYMBOL and (symbol := _symbol(cell))]
        if not symbols:
            if not is_started and sum(map(bool, cells)) > 1:
                header = [cell.lower() for cell in cells]
                named = [at for at, name in enumerate(header) if _TITLE_HEADER.fullmatch(name)]
                named.sort(key=lambda at: "title" not in header[at])
            continue
        texts = cells[named[0] : named[0] + 1] if named else [c for c in own if re.search(r"[^\W\d]{3}", c)]
        if title := _clean("".join(texts[:1])):
            is_started = True
            yield max(symbols, key=lambda symbol: len(path(symbol))), title


def _symbol(cell: str) -> str | None:
    plain = cell.upper().replace(" ", "")
    if _COARSE.fullmatch(plain):
        return plain
    symbol = parse_symbol(cell)
    # An unreadable group comes back as its subclass, whose title it must not replace.
    return symbol if symbol and ("/" in symbol or symbol == plain) else None


def _clean(title: str) -> str:
    """Without control codes, the CPC's braces, and the asides that only refer elsewhere in the scheme."""
    title = _ASIDE.sub(lambda aside: "" if _REFERENCE.search(aside[0]) else aside[0], title)
    return " ".join(unicodedata.normalize("NFC", _UNSHOWN.sub("", title)).split())
