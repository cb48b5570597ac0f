"""Writing predictions as they arrive, and showing them to a person."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from patray.artifacts import Location
from patray.classify.predict.rows import INVENTED, SCHEMA
from patray.errors import UsageError

_SHEET_ROWS = 1_048_575
_CELL_CHARACTERS = 32_767
_ROW_GROUP = 16_384
_LINE = 110
# A spreadsheet in much of Europe splits a CSV file at semicolons, so a cell can start after one as well.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@＝＋－＠])")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]+")


def check_output(out: Location, rows: int = 0) -> None:
    suffix = _suffix(out)
    if suffix not in _WRITERS or out.is_dir():
        raise UsageError(f"--out takes a file that ends in {', '.join(_WRITERS)}, not {out}")
    if suffix == ".xlsx" and rows > _SHEET_ROWS:
        raise UsageError(f"a worksheet holds {_SHEET_ROWS:,} patents, not {rows:,}; write .csv or .parquet")


def write_predictions(tables: Iterable[pa.Table], out: Location) -> None:
    """The file appears only once it is whole."""
    with out.writing() as draft:
        _WRITERS[_suffix(out)](tables, draft)


def describe(row: Mapping[str, Any]) -> str:
    """One patent for the terminal. A star marks the decided symbols."""
    lines = ["  ".join(filter(None, [row["id"], row["title"]]))]
    if row["reason"]:
        lines.append(f"  not classified: {row['reason']}")
    scores = dict(zip(row["ranked"] + row["labels"], row["ranked_scores"] + row["scores"], strict=True))
    titles = dict(
        zip(row["ranked"] + row["labels"], row["ranked_titles"] + row["label_titles"], strict=False)
    )
    width = max(map(len, scores), default=0)
    for symbol, score in scores.items():
        mark = "*" if symbol in row["labels"] else " "
        lines.append(f"  {mark} {symbol:{width}} {score:4.0%}  {titles.get(symbol, '')}")
    for id, title, labels in zip(row["similar"], row["similar_titles"], row["similar_labels"], strict=True):
        lines.append(f"  similar: {id} ({labels})  {title}")
    lines = [line if len(line) <= _LINE else f"{line[: _LINE - 1]}…" for line in lines]
    if row["missing"]:
        lines.append(f"  read: {', '.join(row['views'])}; missing: {', '.join(row['missing'])}")
    lines += [f"  warning: {flag}" for flag in row["flags"] if flag != INVENTED]
    return "\n".join(map(_printable, lines))


def _suffix(out: Location) -> str:
    return PurePosixPath(out.name).suffix.lower()


def _write_parquet(tables: Iterable[pa.Table], file: Path) -> None:
    with pq.ParquetWriter(file, SCHEMA, compression="zstd") as writer:
        held: list[pa.Table] = []
        for table in tables:
            held.append(table)
            if sum(map(len, held)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(held))
                held.clear()
        if held:
            writer.write_table(pa.concat_tables(held))


def _write_jsonl(tables: Iterable[pa.Table], file: Path) -> None:
    with file.open("w", encoding="utf-8") as text:
        for table in tables:
            text.writelines(json.dumps(row) + "\n" for row in table.to_pylist())


def _write_csv(tables: Iterable[pa.Table], file: Path) -> None:
    # Excel reads UTF-8 only after a byte order mark.
    with file.open("w", encoding="utf-8-sig", newline="") as text:
        csv.writer(text).writerows([_FORMULA.sub("'", cell) for cell in row] for row in _cells(tables))


def _write_xlsx(tables: Iterable[pa.Table], file: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("predictions")
    sheet.freeze_panes = "B2"
    for number, name in enumerate(SCHEMA.names, 1):
        sheet.column_dimensions[get_column_letter(number)].width = 50 if "title" in name else 20
    for row in _cells(tables):
        cells = [WriteOnlyCell(sheet, text[:_CELL_CHARACTERS] or None) for text in row]
        for cell in cells:
            cell.data_type = "s"  # openpyxl takes text that starts with "=" for a formula.
        sheet.append(cells)
    workbook.save(file)


def _cells(tables: Iterable[pa.Table]) -> Iterator[list[str]]:
    """The header and the rows as text. Titles hold semicolons, so a bar parts those."""
    yield SCHEMA.names
    for table in tables:
        for row in table.to_pylist():
            yield [
                _printable(_joined(value, " | " if "titles" in name else "; ")) for name, value in row.items()
            ]


def _joined(value: Any, separator: str) -> str:
    return separator.join(map(str, value)) if isinstance(value, list) else value or ""


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text).rstrip()


_WRITERS: dict[str, Callable[[Iterable[pa.Table], Path], None]] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
    ".xlsx": _write_xlsx,
}
