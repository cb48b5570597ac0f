"""Turning a table's rows into records, whichever file format held the table."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from patray.corpus.dates import AmbiguousDate, date_order, parse_date
from patray.corpus.ids import application_link, looks_like_us_number, parse_id
from patray.corpus.readers.columns import IPC_PARTS, Layout, fold
from patray.corpus.readers.reading import Reading, Source, decoded, peek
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
_LOOK_AHEAD_ROWS, _LOOK_AHEAD_CHARACTERS = 5_000, 8_000_000


def split_named_by(source: Source) -> str:
    """The split of a file such as dev.tsv or train-0.parquet."""
    name = _SPLIT_FILE.fullmatch(source.stem.lower())
    return _SPLIT_NAMES.get(name[1], "") if name else ""


def read_rows(rows: Iterable[Row | Skip], source: Source, reading: Reading) -> Iterator[Item]:
    dates = _DateSample()
    _, rows = peek(rows, dates.add)
    order, split = reading.settings.date_order or date_order(dates.texts), split_named_by(source)
    layout = None
    for row in rows:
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
            yield problem.at(place, as_text(values.get("id"))[:80])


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


class _DateSample:
    """The cells of all date columns in a table's first rows, which may show the order of day and month."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._size = 0

    def add(self, row: Row | Skip) -> bool:
        """Take a row's dates, and say whether that is enough."""
        self._size += _LOOK_AHEAD_CHARACTERS // _LOOK_AHEAD_ROWS
        if not isinstance(row, Skip):
            _, layout, cells = row
            if not isinstance(dict(enumerate(cells)).get(layout.places.get("date", -1)), str):
                return True
            for index, (name, cell) in enumerate(zip(layout.names, cells, strict=False)):
                if isinstance(cell, str):
                    self._size += len(cell)
                    if index == layout.places["date"] or name.endswith("date"):
                        self.texts += cell.splitlines()
        return self._size > _LOOK_AHEAD_CHARACTERS


class _RowReader:
    def __init__(self, place: str, layout: Layout, values: dict[str, Any], reading: Reading) -> None:
        self.place, self.layout, self.values, self.reading = place, layout, values, reading

    def cell(self, key: str) -> str:
        return decoded(as_text(self.values[key])) if key in self.values else ""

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
        versions = {name: _versions(self.values.get(name)) for name in self.layout.texts}
        record.texts = self.reading.choose_texts(versions, "", lambda value: clean(decoded(as_text(value))))
        for name in record.texts if "sequence" in self.values else record.texts.keys() & {"title"}:
            record.texts[name] = record.texts[name].replace("\n", " ")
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


def _versions(value: Any) -> list[tuple[str, Any]]:
    """A cell's text with its language. BigQuery has a list of them; elsewhere none is stated."""
    if isinstance(value, list) and all(isinstance(item, dict) and "language" in item for item in value):
        return [(as_text(item["language"]), item) for item in value]
    return [("", value)]


def _whole(number: str) -> str:
    """Pandas writes whole numbers with ".0" when their column has a gap."""
    return number[:-2] if number.endswith(".0") and number[:-2].isdecimal() else number
