"""Tables whose cells have types: Parquet, Excel workbooks, and JSON in lines, arrays or single objects."""

import json
import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow.parquet as pq

from patray.corpus import limits
from patray.corpus.readers.columns import Layout
from patray.corpus.readers.delimited import HEADER_WITHIN, find_header
from patray.corpus.readers.reading import Reading, Source
from patray.corpus.readers.rows import Row, as_text
from patray.corpus.record import Skip, Unreadable

_JSON_DEPTH = 20
_NOT_DATA = re.compile(r"\s*(?://.*|```\w*|[\[\]],?)?\s*")
_WIDEST_SHEET = 1_000


def parquet_rows(source: Source, reading: Reading) -> Iterator[Row | Skip]:
    parquet = pq.ParquetFile(source.seekable(), buffer_size=1 << 20, pre_buffer=False)
    header = parquet.schema_arrow.names
    layout = Layout.of(header, reading.settings)
    if not layout.is_usable:
        raise layout.refusal(header)
    groups = range(parquet.num_row_groups)
    mine = groups[source.part_of(len(groups))]
    number = sum(parquet.metadata.row_group(group).num_rows for group in range(mine.start))
    unread = () if reading.wants_text else layout.texts
    places = sorted({place for key, place in layout.places.items() if key not in unread})
    for batch in parquet.iter_batches(256, mine, [header[place] for place in places], use_threads=False):
        for row in batch.to_pylist():
            number += 1
            yield f"{source.name}, row {number}", layout, [row.get(name) for name in header]


def workbook_rows(source: Source, reading: Reading) -> Iterator[Row | Skip]:
    """The rows of every sheet that has a table of patents."""
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
        workbook = load_workbook(source.seekable(), read_only=True, data_only=True, keep_links=False)
    refusal: Unreadable | None = Unreadable("no id column", "name it with --column id=NAME")
    for sheet in workbook.worksheets:
        # Google's export declares its size as one cell.
        sheet.reset_dimensions()
        rows = (cells[:_WIDEST_SHEET] for cells in sheet.iter_rows(values_only=True))
        head = list(islice(rows, HEADER_WITHIN))
        index, layout = find_header(head, reading) or (0, None)
        if layout is None or not layout.is_usable:
            refusal = refusal and (layout.refusal(head[index]) if layout else refusal)
            if head:
                reading.note("sheets passed over that hold no patents", f"'{sheet.title}' in {source.name}")
            continue
        refusal = None
        for number, cells in enumerate(chain(head[index + 1 :], rows), index + 2):
            if any(map(as_text, cells)):
                yield f"{source.name}, sheet '{sheet.title}', row {number}", layout, cells
    if refusal:
        raise refusal


def json_rows(head: list[str], rest: Iterator[str], source: Source, reading: Reading) -> Iterator[Row | Skip]:
    layouts: dict[tuple[str, ...], Layout] = {}

    def rows(place: str, value: Any, depth: int = 0) -> Iterator[Row | Skip]:
        if _depth_exceeds(value, _JSON_DEPTH):
            yield Skip(place, "nested too deeply", f"over {_JSON_DEPTH} levels of JSON")
        elif isinstance(value, list) and depth < 2:
            for number, item in enumerate(value, 1):
                yield from rows(f"{place}, item {number}", item, 2)
        elif not isinstance(value, dict):
            yield Skip(place, "malformed JSON", "a patent must be an object")
        else:
            if (keys := tuple(value)) not in layouts:
                if len(layouts) > 1_000:
                    layouts.clear()
                layouts[keys] = Layout.of(keys, reading.settings)
            layout = layouts[keys]
            lists = [item for item in value.values() if isinstance(item, list)]
            if "id" in layout.places:
                yield place, layout, list(value.values())
            elif len(lists) == 1 and not depth and not layout.texts:  # {"patents": [...]}
                yield from rows(place, lists[0], 1)
            else:
                yield layout.refusal(keys).at(place)

    # In JSON Lines each line stands alone. An array or an indented object is one value.
    content = [line for line in head if not _NOT_DATA.fullmatch(line)]
    if any(line[0] == "{" and line.rstrip(", \t\r\n")[-1] == "}" for line in content[:5]):
        values = (
            (f"{source.name}, line {number}", line.rstrip(", \t\r\n"))
            for number, line in enumerate(chain(head, rest), 1)
            if not _NOT_DATA.fullmatch(line)
        )
    else:
        values = ((source.name, text) for text in [_whole(chain(head, rest))])
    for place, text in values:
        try:
            if len(text) >= limits.RECORD_BYTES - 2 and place != source.name:
                yield limits.too_large("the line", limits.RECORD_BYTES).at(place)
                continue
            value = json.loads(text, strict=False)
        except RecursionError:
            yield Skip(place, "nested too deeply", f"over {_JSON_DEPTH} levels of JSON")
        except ValueError as error:
            yield Skip(place, "malformed JSON", str(error))
        else:
            yield from rows(place, value)


def _whole(lines: Iterator[str]) -> str:
    kept, size = [], 0
    for line in lines:
        size += len(line)
        if size > limits.IN_MEMORY_BYTES or len(line) >= limits.RECORD_BYTES:
            limit = limits.IN_MEMORY_BYTES if size > limits.IN_MEMORY_BYTES else limits.RECORD_BYTES
            raise limits.too_large("JSON that is not one patent a line", limit)
        kept.append("\n" if line.lstrip().startswith(("//", "```")) else line)
    return "".join(kept)


def _depth_exceeds(value: Any, levels: int) -> bool:
    """For one object. An array's items are tested one by one, so that a deep one costs itself alone."""
    level: list[Any] = [value] if isinstance(value, dict) else []
    for _ in range(levels):
        inner = chain.from_iterable(item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return False
    return True
