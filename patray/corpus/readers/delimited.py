"""CSV and TSV as people save them: any separator, rows above the header, and stray quotes."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from patray.corpus import limits
from patray.corpus.readers.columns import Layout, fold
from patray.corpus.readers.reading import Reading, Source
from patray.corpus.readers.rows import Row, as_text, split_named_by
from patray.corpus.record import Skip, Unreadable
from patray.taxonomy.symbols import parse_symbols

HEADER_WITHIN = 60
"""Rows. Espacenet has seven above its header."""
_SEPARATORS = ",\t;|"
_TOPIC = re.compile(r"CLS\d_([A-Z]{2}-\d+(?:-[A-Z]\d?)?)\S*")
_LONGEST_HEADER = 20_000


def find_header(rows: Iterable[Sequence[Any]], reading: Reading) -> tuple[int, Layout] | None:
    """The row that names the most known columns, the first of equals; None if no row names any."""
    best, most = None, (False, 0)
    for index, cells in enumerate(rows):
        layout = Layout.of([as_text(cell)[:80] for cell in cells], reading.settings)
        if (score := (layout.is_usable, len(set(layout.places.values())))) > most:
            best, most = (index, layout), score
    return best


def delimited_rows(
    head: list[str], rest: Iterator[str], source: Source, reading: Reading
) -> Iterator[Row | Skip]:
    """The rows of a table whose first lines are `head`. Raises `Unreadable` at once if it is none."""
    csv.field_size_limit(limits.RECORD_BYTES)
    lines = [line[:_LONGEST_HEADER] for line in head]
    candidates = []
    for separator in _SEPARATORS:
        rows = [_loosely(line, separator) for line in lines]
        if found := find_header(rows, reading):
            index, layout = found
            candidates.append((layout.is_usable, len(set(layout.places.values())), index, separator, layout))
    if candidates:
        usable, _, index, separator, layout = max(candidates, key=lambda candidate: candidate[:2])
        if usable:
            numbered = enumerate(chain(head[index + 1 :], rest), index + 2)
            return _rows(numbered, separator, layout, source.name)
    if layout_by_content := _headerless(lines, source, reading):
        return _pairs(chain(head, rest), layout_by_content, source.name)
    if not candidates:
        separator = max(_SEPARATORS, key=lines[0].count) if lines else ","
        index, layout = 0, Layout.of([], reading.settings)
    header = _loosely(lines[index], separator) if lines else []
    if len(header) < 2 and source.suffix not in (".csv", ".tsv"):
        raise Unreadable("unknown format", "docs/formats.md lists the formats that are read")
    raise layout.refusal(header)


def _rows(
    lines: Iterator[tuple[int, str]], separator: str, layout: Layout, name: str
) -> Iterator[Row | Skip]:
    """A quote that is never closed costs its own line: the lines it swallowed are read again."""
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1]

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        taken.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
            cells = _padded_quotes("".join(line for _, line in taken), separator)
            if not cells:
                again.extendleft(reversed(taken[1:]))
                cells = _stray_quotes(taken[0][1], separator)
        place = f"{name}, line {taken[0][0]}"
        if len(taken[0][1]) >= limits.RECORD_BYTES:
            yield limits.too_large("the row", limits.RECORD_BYTES).at(place)
        elif not cells and taken[0][1].strip():
            yield Skip(place, "malformed row", "a quote is never closed")
        elif any(cell.strip() for cell in cells[len(layout.names) :]):
            detail = f"it has {len(cells)} cells and the header {len(layout.names)}; quote text that holds"
            yield Skip(place, "malformed row", f"{detail} {separator!r}")
        elif any(cell.strip() for cell in cells) and not _is_framing(cells, layout):
            yield place, layout, cells


def _padded_quotes(row: str, separator: str) -> list[str]:
    """The cells of a row whose only fault is spaces after closing quotes."""
    tight = re.sub(rf'" +(?={re.escape(separator)}|\r?$)', '"', row)
    try:
        return next(csv.reader([tight], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return []


def _stray_quotes(line: str, separator: str) -> list[str]:
    """The cells of a line from a writer that does not escape quotes, as is usual in TSV."""
    if separator == "\t" and '"\t"' not in line:
        return line.rstrip("\r\n").split("\t")
    return [] if line.count('"') % 2 else _loosely(line, separator)


def _is_framing(cells: list[str], layout: Layout) -> bool:
    """A code fence, or the header again where exports were pasted together."""
    if len(cells) == 1:
        return cells[0].strip() == "```"
    place = layout.places["id"]
    if place >= len(cells) or any(map(str.isdigit, cells[place])):
        return False
    return tuple(fold(cell[:80]) for cell in cells) == layout.names


def _loosely(text: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _headerless(lines: list[str], source: Source, reading: Reading) -> Layout | None:
    """The layout of a bare list: USPTO-70k's train_ids.csv, or an id and its labels on each line."""
    first = next((line.strip() for line in lines if line.strip()), "")
    if first.isdecimal() and split_named_by(source):
        return Layout({"id": 0}, ("patentid",), ())
    id, labels = _pair(first)
    if not parse_symbols(labels)[0] or (reading.wants_text and not _TOPIC.match(first)) or not id:
        return None
    return Layout({"id": 0, "ipc" if _TOPIC.match(first) else "labels": 1}, ("id", "labels"), ())


def _pairs(lines: Iterable[str], layout: Layout, name: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield f"{name}, line {number}", layout, _pair(line.strip())


def _pair(line: str) -> tuple[str, str]:
    """An id and its labels. Relevance judgements have the form "topic 0 symbol relevance"."""
    id, *rest = re.split(
        r"[,;\t|]" if re.match(r"[^,;\t|/]{1,25}[,;\t|]", line) else r"\s+", line, maxsplit=1
    )
    labels = "".join(rest)
    if judged := re.fullmatch(r"\s*Q?0\s+(.+?)\s+(\d)", labels):
        labels = judged[1] if judged[2] != "0" else ""
    topic = _TOPIC.fullmatch(id)
    return topic[1] if topic else id.strip("\"'"), labels
