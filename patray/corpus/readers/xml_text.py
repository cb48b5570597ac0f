"""The text of patent XML, with breaks at block tags and none at inline ones.

Most of a patent's elements are tables and formatting inside its text. Building a tree of them and walking
it costs several times what all other work does, so their tags are replaced in the bytes, before parsing.
"""

import html
import re
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from lxml import etree
from numpy.typing import NDArray

from patray.corpus import limits
from patray.corpus.record import Unreadable
from patray.corpus.text import BLOCK_TAGS, SPACED_TAGS, tidy

Element: TypeAlias = etree._Element

# Marks that XML allows and no patent holds: a break, and the two ends of the detailed description.
_BREAK, _LEAD, _TAIL = b"\x7f", "\ufdd0", "\ufdd1"
_LINES = bytes.maketrans(b"\n\r\t" + _BREAK, b"   \n")
_MARKED = re.compile(f"{_LEAD}([^{_TAIL}]*)")

_ATTRIBUTES = rb"""(?:\s+[\w:.-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'))"""
_SECTION = re.compile(rb"<(abstract|claims|description|(?:us-)?references-cited)%s*\s*>" % _ATTRIBUTES)
_TAG_WITH_ATTRIBUTES = re.compile(rb"(<[\w:.-]+)%s++" % _ATTRIBUTES)
_COMMENT_OR_CDATA = re.compile(rb"<!--.*?(?:-->|\Z)|<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_DETAILED_MARK = re.compile(rb"""<\?(?:DETDESC|detailed-description)\s[^<>]*end=["'](lead|tail)[^<>]*>""")
# What stands above abstracts and claims: headings, and the notices that WO documents file as claim text.
_PREAMBLE = re.compile(
    rb"<(heading|claim-statement)(?:\s[^<>]*)?(?<!/)>.{0,400}?</\1>|<claim-text>[^\w<]*+(?:"
    rb"(?:amended |new )?c ?l ?a ?i ?m ?s?|(?:what is|we|i) claim(?:ed is)?"
    rb"|(?:amended claims\W*)?received by the international bureau[^<]{0,400})[^\w<]*</claim-text>",
    re.IGNORECASE | re.DOTALL,
)
_MATH = [f"{prefix}{tag}" for prefix in ("", "m:", "mml:") for tag in ("mi", "mn", "mo", "mtext")]
# A tag is known by the first eight bytes of its name, read as one number.
_REPLACEMENTS = {
    int.from_bytes(tag.encode()[:8], "little"): mark
    for tags, mark in [(BLOCK_TAGS, _BREAK[0]), ((*SPACED_TAGS, *_MATH), ord(" "))]
    for tag in tags
}
_NAMES = np.array([*sorted(_REPLACEMENTS), 2**64 - 1], np.uint64)
_MARKS = np.array([_REPLACEMENTS.get(name, 0) for name in _NAMES.tolist()], np.uint8)
_PADDING = b">" * 10


def flatten(document: bytes, *, text: bool = True, detailed: bool = False) -> bytes:
    """The document with only text inside its abstracts, claims and descriptions, and without citations.

    Without `text` those three are emptied too. With `detailed`, `detailed_description` can be used.
    """
    if b"!" in document:
        document = _COMMENT_OR_CDATA.sub(_as_text, document)
    around, inside, position = [], [], 0
    while section := _SECTION.search(document, position):
        if (end := _closing_tag(document, section[1], section.end())) < 0:
            break  # The parser will say what is wrong.
        content = document[section.end() : end] if text and not section[1].endswith(b"cited") else b""
        if section[1] != b"description":
            content = _PREAMBLE.sub(b"", content)
        elif detailed:
            content = _DETAILED_MARK.sub(_as_mark, content)
        around.append(document[position : section.end()])
        inside.append(content)
        position = end
    joined = b"\0".join(inside)
    for dash in (b"&#x2014;", "—".encode()):  # The USPTO writes an underscore as a lowered dash.
        joined = joined.replace(b"<sub>%s</sub>" % dash, b"_") if dash[:1] in joined else joined
    texts = _without_tags(joined).split(b"\0")
    if len(texts) > max(len(around), 1):
        raise Unreadable("malformed XML", "its text holds a NUL byte")
    return b"".join(
        [*(piece for pair in zip(around, texts, strict=False) for piece in pair), document[position:]]
    )


def text_of(element: Element | None) -> str:
    """The text of a title, or of a flattened section."""
    if element is None:
        return ""
    return tidy(etree.tostring(element, method="text", encoding="utf-8", with_tail=False).translate(_LINES))


def detailed_description(description: Element | None) -> str:
    """What lies between the two processing instructions with which the USPTO marks that part."""
    parts = (part.replace(_LEAD, "").strip() for part in _MARKED.findall(text_of(description)))
    return "\n".join(filter(None, parts))


def _closing_tag(document: bytes, name: bytes, start: int) -> int:
    end = document.find(b"</" + name, start)
    while end >= 0 and document.startswith(b"-", end + 2 + len(name)):  # description-of-drawings
        end = document.find(b"</" + name, end + 1)
    return end


def _without_tags(markup: bytes) -> bytes:
    """Each block tag as a break, each cell or claim element's as a space, and other tags as nothing."""
    if b"<" not in markup:
        return markup
    codes, starts, ends, strays = _tags(markup)
    if strays:  # Some ">" is text, perhaps an attribute's.
        markup = _TAG_WITH_ATTRIBUTES.sub(rb"\1", markup)
        codes, starts, ends, _ = _tags(markup)
    closing = codes[starts + 1] == ord("/")
    opening = ~closing & (codes[starts + 1] != ord("?")) & (codes[ends - 1] != ord("/"))
    depths = np.cumsum(opening.astype(np.int64) - closing)
    if depths.max() > limits.XML_DEPTH:
        raise Unreadable("nested too deeply", f"over {limits.XML_DEPTH} levels of XML elements")
    if depths[-1] or depths.min() < 0 or (codes[ends] != ord(">")).any() or ends[-1] >= len(markup):
        raise Unreadable("malformed XML", "its text has a tag that is never closed, or a bare '<'")

    words = np.ndarray(len(codes) - 7, "<u8", codes, strides=(1,))[starts + 1 + closing]
    letters = words.view(np.uint8)
    stops = ((letters <= ord(" ")) | (letters == ord("/")) | (letters == ord(">"))).view("<u8")
    names = words & ((stops & -stops) - np.uint64(1))  # The bytes before the first that ends a name.
    found = np.searchsorted(_NAMES, names)
    marks = _MARKS[found] * (_NAMES[found] == names)
    codes[starts] = marks
    # Stretches to keep and to drop alternate. A tag with a mark keeps its first byte, which now holds it.
    edges = np.empty(2 * len(starts) + 2, np.int64)
    edges[0], edges[1:-1:2], edges[2:-1:2], edges[-1] = 0, starts + (marks > 0), ends + 1, len(markup)
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(codes)]
    stretches = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    return bytes(stretches.take(np.flatnonzero(edges[1::2] > edges[::2]) * 2).buffers()[2])


def _tags(markup: bytes) -> tuple[NDArray[np.uint8], NDArray[np.intp], NDArray[np.intp], bool]:
    """The padded bytes, where each "<" is, where the bracket after it is, and whether any ">" is left."""
    codes = np.frombuffer(bytearray().join([markup, _PADDING]), np.uint8)
    brackets = np.flatnonzero(codes | 2 == ord(">"))  # The two differ in one bit.
    lefts = np.flatnonzero(codes[brackets] == ord("<"))
    return codes, brackets[lefts], brackets[lefts + 1], len(brackets) != 2 * len(lefts) + len(_PADDING)


def _as_text(found: re.Match[bytes]) -> bytes:
    return html.escape((found[1] or b"").decode("latin-1"), quote=False).encode("latin-1")


def _as_mark(found: re.Match[bytes]) -> bytes:
    return b"&#%d;" % ord(_LEAD if found[1] == b"lead" else _TAIL)
