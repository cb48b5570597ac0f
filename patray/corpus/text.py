"""Patent text in one form, whatever its source: a line for each paragraph or claim, and single spaces."""

import html.entities
import re
import unicodedata
from collections.abc import Iterable

BLOCK_TAGS = ("p", "heading", "li", "br", "row", "tr", "dt", "claim", "div", "pre", "tables", "table")
SPACED_TAGS = ("claim-text", "entry", "td", "th", "dd", "ul", "ol", "dl", "img", "chemistry", "maths", "math")
_INLINE_TAGS = ("b", "i", "u", "o", "em", "strong", "span", "a", "sub", "sup", "sub2", "sup2", "smallcaps")
_KNOWN_TAGS = {*BLOCK_TAGS, *SPACED_TAGS, *_INLINE_TAGS, "figref", "claim-ref", "tbody", "thead"}

_MARKUP = re.compile(
    r"""<(/?)([A-Za-z][\w:-]*)((?:\s+[\w:-]+=(?:"[^"<]*"|'[^'<]*'))*)\s*(/?)>|<\?[A-Za-z][^<>]*\?>|<!--[^<>]*-->"""
)
_ENTITY = re.compile(r"&#?\w{1,30};")
# A soft hyphen at the end of a printed line joins the two halves of a word.
_INVISIBLE = re.compile(r"\xad\s*|\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\ufeff]")
_CANCELLED = re.compile(r"(?:claims? )?\d[\d ,.:)–—-]*(?:(?:to|and) [\d .]+)?[(\[]?cancell?ed\W*", re.I)
_DETAILED = re.compile(
    r"^(?:\W?[\dIVX]{1,4}\W{1,2})?(?:detailed description|description of (?:the )?(?:\w+ ){0,2}embodiments?"
    r"|(?:best )?modes?(?:\(s\))? (?:for|of) carrying out)(?! of the (?:drawings|figures)\W*$)[^.\n]{0,60}\.?$",
    re.I | re.M,
)


def paragraphs(lines: Iterable[str]) -> str:
    """Join paragraphs, each with its white space collapsed, leaving out the empty ones."""
    kept = []
    for line in lines:
        # Most lines need nothing, and this test costs less than splitting them into words.
        if "  " in line or not line.isprintable():
            line = " ".join((line if line.isascii() and line.isprintable() else _visible(line)).split())
        if line := line.strip():
            kept.append(line if line.isascii() else unicodedata.normalize("NFC", line))
    return "\n".join(kept)


def clean(text: str) -> str:
    """A table cell's or a draft's text, without the tags and entities that exports leave in."""
    if "<" in text:
        text = _MARKUP.sub(_for_tag, text)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: _for_entity(entity[0]), text)
    return paragraphs(text.splitlines())


def without_cancelled(claims: str) -> str:
    """Claims without those that read only "9. (canceled)"."""
    return "\n".join(line for line in claims.split("\n") if len(line) > 80 or not _CANCELLED.fullmatch(line))


def detailed_part(description: str) -> str | None:
    """A description from its heading "Detailed description", or the like, on. None if it has none."""
    heading = _DETAILED.search(description)
    return description[heading.start() :] if heading else None


def _visible(line: str) -> str:
    return _INVISIBLE.sub("", line)


def _for_entity(entity: str) -> str:
    # html.unescape alone would read "&notation;" as "¬ation;".
    return html.unescape(entity) if entity[1] == "#" else html.entities.html5.get(entity[1:], entity)


def _for_tag(tag: re.Match[str]) -> str:
    name = (tag[2] or "").lower()
    if name in BLOCK_TAGS:
        return "\n"
    if name in SPACED_TAGS:
        return " "
    # "List<T>" is prose.
    return "" if not name or name in _KNOWN_TAGS or tag[1] or tag[3] or tag[4] else tag[0]
