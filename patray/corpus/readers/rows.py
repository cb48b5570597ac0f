"""Turning a table's rows into records, whichever file format held the table."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from patray.corpus.dates import AmbiguousDate, date_order, parse_date
from patray.corpus.ids import application_link, looks_like_us_number, parse_id
from patray.corpus.readers.columns import IPC_PARTS, Layout, fold
from patray.corpus.readers.reading import Reading, Source
from patray.corpus.record import Item, Record, Skip, Unreadable
from patray.corpus.text import clean
from patray.errors import UsageError
from patray.taxonomy.symbols import parse_symbols

Row = tuple[str, Layout, Sequence[Any]]
"""Where it is, for messages; its table's layout; and its cells."""

_SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_NAMES |= dict.fromkeys(["valid", "validation", "val", "dev", "development"], "valid")
_SPLIT_FILE = re.compile(r"([a-z]+)(?:_ids|[-_]\d+(?:-of-\d+)?)?")
_LANGUAGE_NAMES = {"german": "de", "spanish": "es", "chinese": "zh", "japanese": "ja", "dutch": "nl"}
_MISSING = {"nan", "none", "null", "n/a", "#n/a"}
_UNDECODED = re.compile("[\ud800-\udfff]")
_LOOK_AHEAD_ROWS, _LOOK_AHEAD_CHARACTERS = 5_000, 8_000_000


def split_named_by(source: Source) -> str:
    """The split of a file such as dev.tsv or train-0.parquet."""
    name = _SPLIT_FILE.fullmatch(source.stem.lower())
    return _SPLIT_NAMES.get(name[1], "") if name else ""


def read_rows(rows: Iterable[Row | Skip], source: Source, reading: Reading) -> Iterator[Item]:
    rows = iter(rows)
    ahead, order = _look_ahead(rows)
    order, split = reading.settings.date_order or order, split_named_by(source)
    layout = None
    for row in chain(ahead, rows):
        if isinstance(row, Skip):
            yield row
            continue
        if row[1] is not layout:
            layout = row[1]
            reading.mapped |= {k for k, v in reading.settings.columns.items() if fold(v) in layout.names}
        place, _, cells = row
        values = {key: cells[index] for key, index in layout.places.items() if index < len(cells)}
        try:
            yield _RowReader(place, layout, values, reading).read(order, split)
        except Unreadable as problem:
            yield problem.at(place, _UNDECODED.sub("?", as_text(values.get("id")))[:80])


def as_text(value: Any) -> str:
    """A cell as it was typed: 6981340 and 6981340.0 are "6981340", and a list is a line for each item."""
    if isinstance(value, str):
        text = value.strip()
        return "" if len(text) < 5 and text.lower() in _MISSING else text
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, list):
        return "\n".join(map(as_text, value))
    if isinstance(value, dict):
        return as_text(next((value[key] for key in ("text", "code", "symbol") if key in value), None))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape").strip()
    return "" if value is None else str(value)


def _look_ahead(rows: Iterator[Row | Skip]) -> tuple[list[Row | Skip], str | None]:
    """The first rows, and the order of day and month that their date columns show."""
    ahead: list[Row | Skip] = []
    dates, size = [], 0
    try:
        for row in rows:
            ahead.append(row)
            if not isinstance(row, Skip):
                named = zip(row[1].names, row[2], strict=False)
                dated = row[1].places.get("date")
                for index, (name, cell) in enumerate(named):
                    size += len(cell) if isinstance(cell, str) else 8
                    if isinstance(cell, str) and (index == dated or name.endswith("date")):
                        dates += cell.splitlines()
                if dated is None or size > _LOOK_AHEAD_CHARACTERS:
                    break
            if len(ahead) == _LOOK_AHEAD_ROWS:
                break
    except (EOFError, OSError) as error:  # A truncated file keeps the rows before the cut.
        if not ahead:
            raise
        last = ahead[-1].source if isinstance(ahead[-1], Skip) else ahead[-1][0]
        ahead.append(Skip(f"after {last}", "damaged file", str(error)))
    return ahead, date_order(dates)


class _RowReader:
    def __init__(self, place: str, layout: Layout, values: dict[str, Any], reading: Reading) -> None:
        self.place, self.layout, self.values, self.reading = place, layout, values, reading

    def cell(self, key: str) -> str:
        if key not in self.values:
            return ""
        text = as_text(self.values[key])
        if not text.isascii() and _UNDECODED.search(text):
            raise Unreadable("undecodable text", "save the file as UTF-8, or pass --encoding")
        return text

    def read(self, order: str | None, split: str) -> Item:
        record = self.identify()
        record.date = self.date(order)
        named = fold(self.cell("split"))
        record.split = _SPLIT_NAMES.get(named, "") if "split" in self.values else split
        if named and not record.split:
            self.reading.note(
                "splits ignored that are not train, valid or test", f"{named!r} in {self.place}"
            )
        if (sequence := _whole(self.cell("sequence"))).isdecimal():
            record.sequence = int(sequence)
        if self.cell("withdrawn") == "1":
            self.reading.note("patents kept that PatentsView marks as withdrawn", self.place)
        self.add_labels(record)
        self.add_links(record)
        if not self.reading.wants_text:
            record.authority = -1 if self.layout.texts else 1
            return self.reading.finish(record)
        # Google's only hint of the title's language is the end of the link.
        language = self.cell("language") or self.cell("link").rpartition("/")[2].partition("?")[0]
        language = _LANGUAGE_NAMES.get(language.lower(), language if language.isascii() else "")
        if ("language" in self.values or len(language) == 2) and not self.reading.accepts(language):
            return self.reading.other_language(record, language)
        record.texts = {name: self.text(name) for name in self.layout.texts}
        places = self.layout.places
        return self.reading.finish(record, detailed=places.get("detailed") == places.get("description"))

    def identify(self) -> Record:
        written = _whole(self.cell("id"))
        if not written and "mainipcrlabel" in self.layout.names:  # HUPD
            written = self.cell("application")
        if not written:
            raise Unreadable("no id", "its id is empty")
        if re.fullmatch(r"\d\.\d+E\+\d\d", written):
            raise Unreadable("no id", f"a spreadsheet has rounded it to {written}; export the ids as text")
        column = self.layout.names[self.layout.places["id"]]
        american = self.layout.has_us_numbers or (column == "patentid" and looks_like_us_number(written))
        # Espacenet lists all kinds of a patent in one cell.
        first, *others = written.splitlines()
        numbered = column not in ("id", "identifier", "number", "docket", "docketnumber")
        id, kind = parse_id(first, "US" if american else fold(self.cell("country")) if numbered else "")
        links = [parse_id(other)[0] for other in others]
        return Record(id, self.place, kind=kind or self.cell("kind").upper(), links=links)

    def date(self, order: str | None) -> str:
        written = self.cell("date")
        if written in ("", "0") or self.reading.predicting:
            return ""
        try:
            return min(parse_date(_whole(line), order) for line in written.splitlines() if line.strip())
        except AmbiguousDate:
            if self.reading.settings.needs_dates:
                raise UsageError(
                    f"{self.place}: '{written}' can be read two ways; pass --date-order dmy or mdy"
                ) from None
            remark = "dates left empty that can be read two ways (pass --date-order dmy or mdy)"
        except ValueError:
            remark = "dates left empty that could not be read"
        self.reading.note(remark, f"{written[:40]!r} in {self.place}")
        return ""

    def text(self, name: str) -> str:
        versions = self.values.get(name)
        if isinstance(versions, list) and all(isinstance(v, dict) and "language" in v for v in versions):
            versions = [version for version in versions if as_text(version)]
            chosen = self.reading.choose([as_text(version["language"]) for version in versions])
            self.values[name] = None if chosen is None else versions[chosen]
        text = clean(self.cell(name))
        return text.replace("\n", " ") if name == "title" or "sequence" in self.values else text

    def symbols(self, text: str) -> list[str]:
        symbols, others = parse_symbols(text) if text else ([], [])
        for other in others:
            self.reading.not_a_symbol(other, self.place)
        return symbols

    def add_labels(self, record: Record) -> None:
        cells = {key: self.cell(key) for key in ("cpc", "ipc", "main_ipc")}
        cells["cpc"] = f"{self.cell('main_cpc')}\n{cells['cpc']}".strip()
        if isinstance(entries := self.values.get("ipc"), list) and not cells["main_ipc"]:  # BigQuery
            first = [
                e for e in entries if isinstance(e, dict) and str(e.get("first")).lower() in ("true", "1")
            ]
            cells["main_ipc"] = as_text(first)
        if "main_group" in self.layout.places:  # PatentsView
            section, klass, subclass, group, subgroup = map(self.cell, IPC_PARTS)
            cells["ipc"] = section + klass.zfill(2) + subclass
            cells["ipc"] += f"{group}/{subgroup}" if group and subgroup else ""
            cells["main_ipc"] = cells["ipc"] if record.sequence == 0 else ""
        elif (unnamed := self.cell("labels")) and (scheme := self.scheme(unnamed)):
            cells[scheme] += f"\n{unnamed}"
        record.cpc, record.ipc = self.symbols(cells["cpc"]), self.symbols(cells["ipc"])
        main = parse_symbols(cells["main_ipc"])[0] if record.ipc else self.symbols(cells["main_ipc"])
        record.ipc += main
        record.main_ipc = main[0] if len(main) == 1 else ""

    def scheme(self, labels: str) -> str | None:
        settings = self.reading.settings
        # Beside --labels, the option describes the joined table and not USPTO-70k's own column.
        if self.layout.is_uspto_70k and (settings.labels or not settings.label_scheme):
            return "cpc"
        if settings.label_scheme:
            return settings.label_scheme
        if self.reading.predicting or not self.symbols(labels):
            return None
        raise UsageError(
            f"{self.place}: nothing says whether these labels are CPC or IPC; "
            "pass --label-scheme cpc, ipc or main_ipc"
        )

    def add_links(self, record: Record) -> None:
        if family := _whole(self.cell("family")).lstrip("0").removeprefix("-1"):
            record.links.append(f"family {family}")
        for number in [self.cell("application"), *self.cell("priorities").split(";;")]:
            if found := re.match(r"([A-Z]{2})?[ -]?(\d[\d/,.]*)", number):
                record.links.append(application_link(found[1] or record.id[:2], found[2]))
        members = f"{self.cell('lens_id')};;{self.cell('lens_family')}".split(";;")
        record.links += [f"lens {member}" for member in members if member]
        if looks_like_us_number(grant := self.cell("grant")) and record.id.startswith("US"):
            record.links.append(parse_id(grant, "US")[0])


def _whole(number: str) -> str:
    """Pandas writes whole numbers with ".0" when their column has a gap."""
    return number[:-2] if number.endswith(".0") and number[:-2].isdecimal() else number
