"""Patent text in one form, whatever its source: a line for each paragraph or claim, and single spaces."""

import html.entities
import re
import unicodedata

import numpy as np

BLOCK_TAGS = ("p", "heading", "li", "br", "row", "tr", "dt", "claim", "div", "pre", "tables", "table")
SPACED_TAGS = ("claim-text", "entry", "td", "th", "dd", "ul", "ol", "dl", "img", "chemistry", "maths", "math")
_INLINE_TAGS = ("b", "i", "u", "o", "em", "strong", "span", "a", "sub", "sup", "sub2", "sup2", "smallcaps")
_KNOWN_TAGS = {*BLOCK_TAGS, *SPACED_TAGS, *_INLINE_TAGS, "figref", "claim-ref", "tbody", "thead"}

_MARKUP = re.compile(
    r"""<(/?)([A-Za-z][\w:-]*)((?:\s+[\w:-]+=(?:"[^"<]*"|'[^'<]*'))*)\s*(/?)>"""
    r"|<\?[A-Za-z][^<>]*\?>|<!--[^<>]*-->"
)
_ENTITY = re.compile(r"&#?\w{1,30};")
_USUAL = bytes([ord("\n"), *range(32, 127)])
_INVISIBLE = {*map(chr, [*range(32), *range(127, 160)]), "\u200b", "\ufeff"}
# A soft hyphen at the end of a printed line joins the two halves of a word. The other is a colour code.
_SOFT = re.compile(r"\xad *|\x1b\[[\d;]*m")
_SHORT_BYTES = 2_000
_CANCELLED = re.compile(r"(?:claims? )?\d[\d ,.:)–—-]*(?:(?:to|and) [\d .]+)?[(\[]?cancell?ed\W*", re.I)
_DETAILED = re.compile(
    r"^(?:\W?[\dIVX]{1,4}\W{1,2})?(?:detailed description|description of (?:the )?(?:\w+ ){0,2}embodiments?"
    r"|(?:best )?modes?(?:\(s\))? (?:for|of) carrying out)"
    r"(?! of the (?:drawings|figures)\W*$)[^.\n]{0,60}\.?$",
    re.I | re.M,
)


def tidy(data: bytes) -> str:
    """UTF-8 text in NFC, with no invisible characters, and each run of white space one space or line break.

    All of a corpus's text passes through here, so nothing visits words or lines one by one.
    """
    text = data.decode()
    if unusual := data.translate(None, _USUAL).decode():
        distinct = set(unusual)
        if distinct & {"\xad", "\x1b"}:
            text = _SOFT.sub("", text)
        for character in distinct:
            if character.isspace():
                text = text.replace(character, " ")
            elif character in _INVISIBLE:
                text = text.replace(character, "")
            elif (usual := unicodedata.normalize("NFC", character)) != character:  # Such as the ohm sign
                text = text.replace(character, usual)
        if any(unicodedata.category(c)[0] == "M" or "\u1100" <= c <= "\u11ff" for c in distinct):
            text = unicodedata.normalize("NFC", text)
        data = text.encode()
    if len(data) < _SHORT_BYTES:
        return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))

    codes = np.frombuffer(data.strip(), np.uint8)
    blank = codes <= ord(" ")
    surplus = np.flatnonzero(blank[1:] & blank[:-1]) + 1
    kept = np.delete(codes, surplus)
    # A run keeps its first character, which becomes a line break if any of the others is one.
    breaks = np.flatnonzero(codes[surplus] == ord("\n"))
    kept[surplus[breaks] - breaks - 1] = ord("\n")
    return kept.tobytes().decode()


def clean(text: str) -> str:
    """A table cell's or a draft's text, without the tags and entities that exports leave in."""
    if "<" in text:
        text = _MARKUP.sub(_for_tag, text)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: _for_entity(entity[0]), text)
    return tidy("\n".join(text.splitlines()).encode(errors="replace"))


def without_cancelled(claims: str) -> str:
    """Claims without those that read only "9. (canceled)"."""
    return "\n".join(line for line in claims.split("\n") if len(line) > 80 or not _CANCELLED.fullmatch(line))


def detailed_part(description: str) -> str | None:
    """A description from its heading "Detailed description", or the like, on. None if it has none."""
    heading = _DETAILED.search(description)
    return description[heading.start() :] if heading else None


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
