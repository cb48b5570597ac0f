"""Unpublished drafts as text, Markdown or Word files. Headings give the fields, the file's name the id."""

import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lxml import etree

from patray.corpus import limits
from patray.corpus.readers.reading import Reading, Source, decoded
from patray.corpus.record import Item, Record, Unreadable
from patray.corpus.text import clean, tidy

WORD_BODY = "word/document.xml"
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_INVENTION = r"(?: of (?:the )?(?:invention|disclosure))?"
_HEADINGS = {
    "title": rf"(?:invention )?title{_INVENTION}",
    "abstract": rf"abstract{_INVENTION}",
    "claims": r"(?:patent |listing of (?:the )?)?claims?|(?:we|i) claim"
    r"|(?:what|the invention) (?:is )?claimed(?: is)?",
    "description": r"description|specification",
    # These open the description too, and stay in its text.
    "section": rf"(?:(?:technical )?(?:field|problem)|background(?: art)?|(?:brief )?summary){_INVENTION}"
    r"|(?:detailed |brief )?description of [\w ]{1,60}|detailed description|(?:related|prior) art"
    r"|cross.references? to related applications?",
}
_NUMBERING = r"(?:(?:\d{1,2}|[IVX]{1,4}|[A-H])[.)]\s+|\(\d\d\)\s*)?"
_HEADING = re.compile(
    _NUMBERING
    + r"\[?(?:"
    + "|".join(f"(?P<{name}>{pattern})" for name, pattern in _HEADINGS.items())
    + r")\]?\s*(?:\.|:\s*(?P<rest>.*))?",
    re.IGNORECASE,
)
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,3}|`)(?=\S)([^*_`]{1,300}?)(?<=\S)\1(?![\w*])")
_RULE = re.compile(r"\s*(?:={3,}|-{3,}|\*{3,}|```\w*)\s*")
_STARTS_PARAGRAPH = re.compile(r"\d+[.)]\s|\[\d+\]|[-*•]\s")


@dataclass(frozen=True)
class _Line:
    text: str
    level: int | None = None
    """Of a line that is formatted as a heading."""


def first_heading(lines: list[str]) -> int:
    """How many lines come before the first heading. A title does not count: tables have them too."""
    headings = (_HEADING.fullmatch(line.strip("#*_ \r\n")) for line in lines)
    return next((index for index, found in enumerate(headings) if found and not found["title"]), len(lines))


def read_text_draft(lines: Iterable[str], source: Source, reading: Reading) -> Item:
    parsed: list[_Line] = []
    size = 0
    for line in lines:
        if (size := size + len(line)) >= limits.RECORD_BYTES:
            raise limits.too_large("the draft", limits.RECORD_BYTES)
        line = decoded(line)
        if _RULE.fullmatch(line):
            if parsed and parsed[-1].text and line.strip()[0] in "=-" and len(parsed[-1].text) < 200:
                parsed[-1] = _Line(parsed[-1].text, 1 if "=" in line else 2)
            line = ""
        line = line.strip()
        marks = len(line) - len(line.lstrip("#"))
        text = _EMPHASIS.sub(r"\2", line.strip("#") if marks else line)
        parsed.append(_Line(tidy(text.encode()), marks or None))
    return _draft(parsed, source, reading)


def read_word_draft(archive: zipfile.ZipFile, source: Source, reading: Reading) -> Item:
    if archive.getinfo(WORD_BODY).file_size > limits.RECORD_BYTES:
        raise limits.too_large("the draft", limits.RECORD_BYTES)
    body = etree.fromstring(archive.read(WORD_BODY), etree.XMLParser(resolve_entities=False, no_network=True))
    # Tracked deletions, and the second copy that Word keeps of each text box.
    etree.strip_elements(body, f"{_W}del", f"{_W}moveFrom", _FALLBACK, with_tail=False)
    return _draft(list(_word_lines(body)), source, reading)


def _word_lines(body: etree._Element) -> Iterator[_Line]:
    signs = {f"{_W}tab": " ", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
    for paragraph in body.iter(f"{_W}p"):
        runs = (
            run for run in paragraph.iter(f"{_W}t", *signs) if next(run.iterancestors(f"{_W}p")) is paragraph
        )
        text = "".join(signs.get(run.tag, run.text or "") for run in runs)
        style = paragraph.find(f"{_W}pPr/{_W}pStyle")
        name = "" if style is None else style.get(f"{_W}val", "")
        heading = re.fullmatch(r"Title|Heading(\d)", name, re.IGNORECASE)
        # A table of contents repeats every heading.
        if not name.upper().startswith("TOC"):
            for line in text.split("\n"):
                yield _Line(" ".join(line.split()), int(heading[1] or 0) if heading else None)
        yield _Line("")


def _draft(lines: list[_Line], source: Source, reading: Reading) -> Item:
    fields: dict[str, list[str]] = {"opening": []}
    current, level = "opening", None
    for line in lines:
        heading = _HEADING.fullmatch(line.text)
        name = next((name for name in _HEADINGS if heading[name]), None) if heading else None
        # Hard-wrapped prose can leave "claims." alone on a line, and a description can mention "title: ...".
        if name and line.level is None and line.text[0].islower() and line.text.endswith("."):
            name = None
        if name in ("title", "abstract") and name in fields and line.level is None:
            name = None
        if heading and name:
            current, level = "description" if name == "section" else name, line.level
            fields.setdefault(current, []).extend(
                ["", line.text if name == "section" else heading["rest"] or ""]
            )
            fields[current] += [""] if name == "section" else []
            continue
        if line.level is not None and current == "opening" and "title" not in fields:
            fields["title"] = [line.text]
            continue
        if line.level is not None and current != "opening" and (level is None or line.level <= level):
            current = "description"
        if current == "title" and not line.text and any(fields["title"]):
            current = "opening"
        fields.setdefault(current, []).extend([line.text] if line.level is None else ["", line.text, ""])

    texts = {name: _unwrapped(lines) for name, lines in fields.items()}
    opening = texts.pop("opening")
    if not texts:
        raise Unreadable(
            "no headings", "a draft needs headings such as Title, Abstract, Claims or Description"
        )
    if "title" not in texts:
        texts["title"], _, opening = opening.partition("\n")
    texts["title"] = texts["title"].replace("\n", " ")
    texts["description"] = texts.get("description") or opening
    return reading.finish(Record(unicodedata.normalize("NFC", source.stem), source.name, texts=texts))


def _unwrapped(lines: list[str]) -> str:
    """A blank line, a number or a bullet starts a paragraph; other line breaks are wrapping."""
    return clean(
        "".join(("\n" if not line or _STARTS_PARAGRAPH.match(line) else " ") + line for line in lines)
    )
