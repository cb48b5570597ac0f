"""The many spellings of CPC and IPC symbols, read into one: "A61B17/29", or "G06F" for a bare subclass."""

import re
import unicodedata
from functools import lru_cache

# Old EPO documents put the IPC edition in front; "//" introduces additional information.
_SUBCLASS = re.compile(r"(?://\s*)?(?:\d\s?)?([A-HY])\s?(?!00)(\d\d)\s?([A-Z])(.*)", re.ASCII | re.DOTALL)
# What may follow a symbol: the rest of a 50-column record, or an old EPO qualifier.
_TRAILER = r"(?:\s+(?:(?:19|20)\d{6}[A-Z0-9 ]*|[A-Z-]))?"
_GROUP = re.compile(rf"\s*(\d{{1,4}})\s*/\s*(\d{{1,6}}){_TRAILER}", re.ASCII)
_NO_GROUP = re.compile(_TRAILER, re.ASCII)
_COLUMNS = re.compile(r"(  \d| \d\d|\d\d\d)(\d{2,6})", re.ASCII)
_DIGITS = re.compile(r"\s*(\d{1,10})", re.ASCII)
_ASIDE = re.compile(r"\([^()]{0,200}\)")
_BETWEEN = re.compile(r"""[;,|\r\n\t\[\]{}'"‘’“”]+|\s(?=[A-HY]\d\d[A-Z])|//""", re.IGNORECASE)
_FILLER = {"", "INV", "ADD", "NONE", "NULL", "NAN", "N/A", "NA", "-"}
_LONGEST = 120


@lru_cache(maxsize=1 << 16)
def parse_symbol(text: str, *, columns: bool = False) -> str | None:
    """The canonical symbol, or None for anything else, such as an ECLA code or a national class.

    Without a slash or padding, "A61M5172" may be 5/172 or 51/72, so only its subclass is returned.
    `columns` says that the source is known to keep the main group in columns 5 to 7.
    """
    if len(text) > _LONGEST:
        return None
    found = _SUBCLASS.fullmatch(_ASIDE.sub("", _plain(text)).strip().removesuffix("."))
    if not found:
        return None
    subclass, rest = "".join(found.groups()[:3]), found[4]
    if group := _GROUP.fullmatch(rest):
        return _spell(subclass, group[1], group[2])
    if _NO_GROUP.fullmatch(rest):
        return subclass
    if (columns or rest[0] == " ") and (group := _COLUMNS.fullmatch(rest)):
        return _spell(subclass, group[1], group[2])
    if not (unsplit := _DIGITS.fullmatch(rest)):
        return None
    digits = unsplit[1]
    if len(digits) == 10:  # WIPO's 14-character form pads the subgroup on the right.
        return _spell(subclass, digits[:4], digits[4:].rstrip("0").ljust(2, "0"))
    # A subgroup has at least two digits, so three can be split in one way only.
    return _spell(subclass, digits[0], digits[1:]) if len(digits) == 3 else subclass


def parse_symbols(text: str) -> tuple[list[str], list[str]]:
    """The distinct symbols in a cell that lists several, in order, and the pieces that are no symbols.

    List literals such as "['G09F', 'Y10T']" are cut at their punctuation, never evaluated.
    """
    pieces = [piece.strip() for piece in _BETWEEN.split(_ASIDE.sub("", _plain(text)))]
    parsed = {piece: parse_symbol(piece) for piece in pieces if piece not in _FILLER}
    symbols = dict.fromkeys(symbol for symbol in parsed.values() if symbol)
    return list(symbols), [piece for piece, symbol in parsed.items() if not symbol]


def is_cpc_only(symbol: str) -> bool:
    """Whether a canonical symbol is in section Y or the 2000 series, which the IPC lacks."""
    return symbol[0] == "Y" or ("/" in symbol and int(symbol[4:].partition("/")[0]) >= 2000)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).upper()


def _spell(subclass: str, group: str, subgroup: str) -> str:
    # A one-digit subgroup has lost a zero on one side or the other.
    return f"{subclass}{int(group)}/{subgroup}" if int(group) and len(subgroup) > 1 else subclass
