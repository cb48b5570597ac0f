"""Publication dates, from offices and from tables that went through a spreadsheet."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date, timedelta

_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:[T ].*)?|(\d{4})(\d\d)(\d\d)", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?: .*)?", re.ASCII)
_NAMED = re.compile(r"(?:(\d\d?)\W+([a-z]{3})[a-z]*|([a-z]{3})[a-z]*\W+(\d\d?))\W+(\d{4}|\d\d)", re.ASCII)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_SPREADSHEET_EPOCH = date(1899, 12, 30)


class AmbiguousDate(ValueError):
    """Day and month could be either way round."""


def parse_date(text: str, order: str | None = None) -> str:
    """YYYY-MM-DD, or a ValueError. `order` is "dmy" or "mdy", for dates such as 4/2/15."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = found.group(1, 3, 4) if found[1] else found.group(5, 6, 7)
    elif found := _YEAR_LAST.fullmatch(text):
        order = _evident_order(found) or order
        if not order and int(found[1]) != int(found[3]):
            raise AmbiguousDate(text)
        year, month, day = found.group(4, 1, 3) if order == "mdy" else found.group(4, 3, 1)
    elif found := _NAMED.fullmatch(text):
        year, month, day = found[5], str(_MONTHS.index(found[2] or found[3]) + 1), found[1] or found[4]
    elif re.fullmatch(r"[1-7]\d{4}", text):
        return (_SPREADSHEET_EPOCH + timedelta(int(text))).isoformat()
    else:
        raise ValueError(text)
    if len(year) == 2:  # Nothing is published in the future.
        year = ("20" if 2000 + int(year) <= date.today().year else "19") + year
    return date(int(year), int(month), int(day)).isoformat()


def date_order(texts: Iterable[str]) -> str | None:
    """The order of day and month that a table's dates show, unless they show none or both."""
    matches = (_YEAR_LAST.fullmatch(text.strip()) for text in texts)
    orders = {_evident_order(found) for found in matches if found and found[2] != "."} - {None}
    return orders.pop() if len(orders) == 1 else None


def _evident_order(found: re.Match[str]) -> str | None:
    if int(found[3]) > 12:
        return "mdy"
    return "dmy" if int(found[1]) > 12 or found[2] == "." else None
