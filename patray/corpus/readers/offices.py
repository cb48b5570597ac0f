"""The three offices' XML layouts: USPTO from 2005 on, EPO publications, and MAREC (CLEF-IP).

Every path starts at the root. A search of the whole tree would take the classes of cited documents and
the examiner's field of search for labels.
"""

import re
from collections.abc import Iterable

from patray.corpus.dates import parse_date
from patray.corpus.ids import application_link, parse_id
from patray.corpus.readers.reading import Reading
from patray.corpus.readers.xml_text import Element, detailed_description, text_of
from patray.corpus.record import Item, Record, Unreadable
from patray.taxonomy.symbols import parse_symbol

_SYMBOL_PARTS = ("section", "class", "subclass", "main-group", "subgroup")
# In a 50-column record the level and the first/later flag follow the scheme's date.
_FLAGS = re.compile(r"\s(?:19|20)\d{6} ?([ACS])? ?([FL])? ?[INA]")


def read_uspto(root: Element, source: str, reading: Reading) -> Item:
    bib = root.find(root.tag.replace("patent", "bibliographic-data"))
    published = None if bib is None else bib.find("publication-reference/document-id")
    if bib is None or published is None:
        raise Unreadable("no id", "it has no publication-reference")
    parts = _children(published)
    record = _record(source, "US", parts.get("doc-number"), parts.get("kind"), parts.get("date"), reading)

    for entry in bib.iterfind("classifications-ipcr/classification-ipcr"):
        parts = _children(entry)
        record.ipc += (symbols := _symbols([_spelled(parts)], source, reading))
        if symbols and parts.get("symbol-position") == "F":
            record.main_ipc = record.main_ipc or symbols[0]
    if not record.ipc:
        record.main_ipc, record.ipc = _older_ipc(bib, source, reading)
    entries = bib.iterfind("classifications-cpc//classification-cpc")
    record.cpc = _symbols([_spelled(_children(entry)) for entry in entries], source, reading)

    for related in bib.iterfind("us-related-documents/related-publication/document-id"):
        record.links.append(parse_id(related.findtext("doc-number", ""), "US")[0])
    record.links += _applications(
        *bib.iterfind("application-reference/document-id"),
        *bib.iterfind("us-related-documents/*/relation/parent-doc/document-id"),
        *bib.iterfind("us-related-documents/us-provisional-application/document-id"),
        *bib.iterfind("priority-claims/priority-claim"),
    )

    if not reading.wants_text:
        return reading.finish(record)
    if not reading.accepts(root.get("lang")):
        return reading.other_language(record, root.get("lang", ""))
    describe = detailed_description if reading.settings.description == "detailed" else text_of
    record.texts = {
        "title": text_of(bib.find("invention-title")),
        "abstract": text_of(root.find("abstract")),
        "claims": text_of(root.find("claims")),
        "description": describe(root.find("description")),
    }
    return reading.finish(record, detailed=True)


def read_epo(root: Element, source: str, reading: Reading) -> Item:
    # The `id` attribute holds the application's number, not the publication's.
    names = ("doc-number", "kind", "date-publ")
    number, kind, date = (root.get(name) for name in names)
    record = _record(source, root.get("country", "EP"), number, kind, date, reading)

    for entry in _texts(root, "SDOBI/B500/B510EP/classification-ipcr/text"):
        record.ipc += (symbols := _symbols([entry], source, reading))
        if symbols and _flags(entry)[1] == "F":
            record.main_ipc = record.main_ipc or symbols[0]
    if not record.ipc:  # B513 and B517EP hold additional information, not classes of the invention.
        main = _symbols(_texts(root, "SDOBI/B500/B510/B511"), source, reading)
        record.main_ipc = main[0] if main else ""
        record.ipc = main + _symbols(_texts(root, "SDOBI/B500/B510/B512"), source, reading)
    record.cpc = _symbols(_texts(root, "SDOBI/B500/B520EP//classification-cpc/text"), source, reading)

    record.links += [application_link("EP", number) for number in _texts(root, "SDOBI/B200/B210")]
    record.links += [parse_id(number)[0] for number in _texts(root, "SDOBI/B800/B870/B871/dnum/pnum")]
    priorities = _texts(root, "SDOBI/B300/B330/ctry"), _texts(root, "SDOBI/B300/B310")
    record.links += map(application_link, *priorities)

    titles = root.findall("SDOBI/B500/B540/B542")
    for title in titles:
        language = next(title.itersiblings("B541", preceding=True), None)
        title.set("lang", "" if language is None else (language.text or "").strip())
    return _with_texts(record, root, titles, reading)


def read_marec(root: Element, source: str, reading: Reading) -> Item:
    if not (ucid := root.get("ucid")):
        raise Unreadable("unsupported format", "generic WIPO ST.36 XML; patray reads its MAREC form only")
    country, _, rest = ucid.partition("-")
    number, _, kind = rest.partition("-")
    record = _record(source, country, number, kind, root.get("date"), reading)

    # No main IPC is taken: documents flag none or several as first, from different offices.
    data = "bibliographic-data/technical-data"
    entries = _texts(root, f"{data}/classifications-ipcr/classification-ipcr")
    advanced = {entry.strip()[:4] for entry in entries if _flags(entry)[0] == "A"}
    # Core-level entries repeat the advanced ones as coarser groups.
    finest = [e for e in entries if _flags(e)[0] not in ("C", "S") or e.strip()[:4] not in advanced]
    record.ipc = _symbols(finest, source, reading)
    if not record.ipc and (technical := root.find(data)) is not None:
        record.ipc = _older_ipc(technical, source, reading)[1]

    if (family := root.get("family-id", "").lstrip("0")).isdigit():
        record.links.append(f"family {family}")
    record.links += _applications(*root.iterfind("bibliographic-data/application-reference/document-id"))

    return _with_texts(record, root, root.findall(f"{data}/invention-title"), reading)


def _record(
    source: str, country: str, number: str | None, kind: str | None, date: str | None, reading: Reading
) -> Record:
    if not number or not number.strip():
        raise Unreadable("no id", "it has no document number")
    record = Record(parse_id(number, country)[0], source, kind=(kind or "").strip())
    record.authority = 0 if reading.wants_text else -1
    try:
        record.date = parse_date(date) if date else ""
    except ValueError:
        reading.note("dates left empty that could not be read", f"{date!r} in {source}")
    return record


def _with_texts(record: Record, root: Element, titles: list[Element], reading: Reading) -> Item:
    """Add each field in the chosen language. A field's own mark counts, not the document's."""
    if reading.wants_text:
        fields = {"title": titles} | {tag: root.findall(tag) for tag in ("abstract", "claims", "description")}
        versions = {name: [(text.get("lang", ""), text) for text in found] for name, found in fields.items()}
        record.texts = reading.choose_texts(versions, root.get("lang", ""), text_of)
    return reading.finish(record)


def _older_ipc(parent: Element, source: str, reading: Reading) -> tuple[str, list[str]]:
    """The main symbol and all symbols, from the block that was used until 2005."""
    main, further = (
        _symbols(_texts(parent, f"classification-ipc/{tag}-classification"), source, reading)
        for tag in ("main", "further")
    )
    return main[0] if main else "", main + further


def _symbols(texts: Iterable[str], source: str, reading: Reading) -> list[str]:
    symbols = []
    for text in texts:
        if symbol := parse_symbol(text.strip(), columns=True):
            symbols.append(symbol)
        elif text.strip():
            reading.not_a_symbol(text, source)
    return symbols


def _spelled(parts: dict[str, str]) -> str:
    section, klass, subclass, group, subgroup = (parts.get(name, "") for name in _SYMBOL_PARTS)
    return f"{section}{klass.zfill(2)}{subclass}" + (f"{group}/{subgroup}" if group and subgroup else "")


def _flags(entry: str) -> tuple[str | None, ...]:
    found = _FLAGS.search(entry)
    return found.groups() if found else (None, None)


def _applications(*references: Element) -> list[str]:
    described = map(_children, references)
    return [application_link(parts.get("country", ""), parts.get("doc-number", "")) for parts in described]


def _children(element: Element) -> dict[str, str]:
    return {child.tag: (child.text or "").strip() for child in element}


def _texts(element: Element, path: str) -> list[str]:
    return [found.text or "" for found in element.iterfind(path)]
