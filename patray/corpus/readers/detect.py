"""Telling formats apart by their content, and keeping a bad file from costing more than itself."""

import csv
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import pyarrow as pa
from lxml import etree

from patray.corpus import limits
from patray.corpus.readers import archives, drafts, structured
from patray.corpus.readers.delimited import HEADER_WITHIN, delimited_rows
from patray.corpus.readers.reading import Reading, Source
from patray.corpus.readers.rows import read_rows
from patray.corpus.readers.xml import read_xml, refuse_before_2005
from patray.corpus.readers.xml_split import ROOT
from patray.corpus.record import Item, Skip, Unreadable

# An OSError with a number comes from the storage, not the file: it fails the task, which Ray tries again.
_DAMAGE = (
    *(EOFError, OSError, UnicodeError, SyntaxError, csv.Error, pa.ArrowException, etree.LxmlError),
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
)
_REFUSED = {
    (b"%PDF",): "PDF is not read; save a draft as .docx or .txt",
    (b"\xd0\xcf\x11\xe0",): "an old or encrypted Office file; save it as .xlsx or .docx",
    (b"{\\rtf",): "RTF is not read; save the draft as .docx or .txt",
    (b"Rar!",): "RAR is not read; unpack it first",
    (b"II*\0", b"MM\0*", b"\x89PNG", b"\xff\xd8\xff", b"GIF8"): "an image",
}
_DRAFT_SUFFIXES = (".md", ".markdown", ".txt", ".text")
_STARTS_XML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<[?!A-Za-z]|\xff\xfe<\0|\xfe\xff\0<")
_STARTS_JSON = re.compile(r"\s*(?:(?://|```).*\s*)*(?:\{|\[\s*[\[{\]])")
_STARTS_APS = re.compile(r"(?:HHHHHT.*\s+)?PATN\s+WKU ")


def read(source: Source, reading: Reading) -> Iterator[Item]:
    """Every record in a file, or a skip for it. What was read before any damage is kept."""
    try:
        yield from _read(source, reading)
    except Unreadable as problem:
        if not source.share[0]:
            yield problem.at(source.name)
    except _DAMAGE as error:
        if isinstance(error, OSError) and (error.errno or "AWS Error" in str(error)):
            raise
        yield Skip(source.name, "damaged file", str(error))


def _read(source: Source, reading: Reading) -> Iterator[Item]:
    head = source.head(4096)
    # The first four formats can be divided among tasks.
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _read_zip(source, reading)
    if head.startswith(b"7z\xbc\xaf\x27\x1c"):
        return _read_members(archives.seven_zip_members(source), reading)
    if head.startswith(b"PAR1"):
        return read_rows(structured.parquet_rows(source, reading), source, reading)
    is_tar = head[257:262] == b"ustar"
    is_markdown = source.suffix in (".md", ".markdown")
    if not is_tar and not is_markdown and _is_xml(head, source):
        return read_xml(source, reading)
    if source.share[0]:
        return iter(())
    if is_tar:
        return _read_members(archives.tar_members(source), reading)
    for magic, opener in archives.COMPRESSIONS.items():
        if head.startswith(magic):
            return read(archives.decompressed(source, opener), reading)
    for magics, advice in _REFUSED.items():
        if head.startswith(magics):
            raise Unreadable("unsupported format", advice)
    if re.search(r"\.(?:7z|zip)\.\d+$", source.name):
        raise Unreadable("damaged file", "a later volume of an archive; an earlier one is missing")
    return _read_text(source, reading)


def _is_xml(head: bytes, source: Source) -> bool:
    # A copy from a browser has a line of prose, or a code fence, above the root.
    return bool(_STARTS_XML.match(head) or (source.suffix == ".xml" and ROOT.search(head)))


def _read_members(members: Iterable[Source | Skip], reading: Reading) -> Iterator[Item]:
    for member in members:
        yield from [member] if isinstance(member, Skip) else read(member, reading)


def _read_zip(source: Source, reading: Reading) -> Iterator[Item]:
    try:
        archive = zipfile.ZipFile(source.seekable())
    except zipfile.BadZipFile:
        raise Unreadable("damaged file", "the zip archive is cut short or lacks a volume") from None
    with archive:
        names = set(archive.namelist())
        if not names & {drafts.WORD_BODY, "xl/workbook.xml"}:
            if "mimetype" in names:
                raise Unreadable("unsupported format", "an OpenDocument file; save it as .xlsx or .docx")
            yield from _read_members(archives.zip_members(archive, source), reading)
        elif source.share[0]:
            return
        elif drafts.WORD_BODY in names:
            yield drafts.read_word_draft(archive, source, reading)
        else:
            source.expansion.spend(sum(info.file_size for info in archive.infolist()))
            try:
                yield from read_rows(structured.workbook_rows(source, reading), source, reading)
            except (KeyError, ValueError, TypeError) as error:  # openpyxl's, for missing or invalid parts
                raise Unreadable("damaged file", f"the workbook cannot be read ({error})") from None


def _read_text(source: Source, reading: Reading) -> Iterator[Item]:
    text = source.text(reading.settings.encoding)
    if not reading.settings.encoding and "1252" in text.encoding:
        reading.note("files read as Windows-1252 (pass --encoding if that is wrong)", source.name)
    lines = _lines(text)
    head: list[str] = []
    while len(head) < HEADER_WITHIN and sum(map(len, head)) < limits.MB and (line := next(lines, "")):
        head.append(line if head else line.removeprefix("\ufeff"))
    start = "".join(line[:1000] for line in head)
    if not start.strip():
        raise Unreadable("empty file")
    if _STARTS_APS.match(start):
        raise refuse_before_2005("USPTO tagged text of 1976 to 2001 (pftaps*.txt)")
    if _STARTS_JSON.match(start):
        yield from read_rows(structured.json_rows(head, lines, source, reading), source, reading)
        return
    may_be_draft = source.suffix in _DRAFT_SUFFIXES and reading.wants_text
    # Below a draft's first heading, a line such as "id, title, date" is prose.
    above = drafts.first_heading(head) if may_be_draft else len(head)
    try:
        rows = delimited_rows(head[:above], chain(head[above:], lines), source, reading)
    except Unreadable:
        if not may_be_draft:
            raise
        yield drafts.read_text_draft(chain(head, lines), source, reading)
    else:
        yield from read_rows(rows, source, reading)


def _lines(text: IO[str]) -> Iterator[str]:
    """Lines with their ends. One over the size limit is cut to that limit, for its reader to refuse."""
    while line := text.readline(limits.RECORD_BYTES):
        yield line
        while len(line) == limits.RECORD_BYTES and line[-1] not in "\r\n":
            line = text.readline(limits.RECORD_BYTES)
