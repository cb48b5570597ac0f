"""Patent numbers as offices and search tools write them, read into ids such as US7296315."""

import re
import unicodedata

# With these, a number needs no kind code to be taken for a patent's. "ID-10001" is likelier a docket.
_MAJOR = "US|EP|WO|JP|CN|KR|DE|GB|FR|CA|AU"
_OTHER = (
    "AP|AR|AT|BE|BG|BR|CH|CL|CO|CR|CS|CU|CY|CZ|DD|DK|DO|EA|EC|EE|EG|ES|FI|GE|GR|GT|HK|HR|HU|ID|IE|IL|IN|"
    "IS|IT|JO|LT|LU|LV|MA|MC|MD|ME|MX|MY|NL|NO|NZ|OA|PA|PE|PH|PL|PT|RO|RS|RU|SA|SE|SG|SI|SK|SM|SU|TH|TN|TR|"
    "TW|UA|UY|VN|YU|ZA"
)
_NUMBER = re.compile(
    rf"(?:({_MAJOR})|({_OTHER}))[ -]?(D|RE|PP|H|T|S|I|M|SP|PI|MU)?[ .]?"
    r"(\d[\d ,./-]*\d|\d)(?:[ -]?([A-Z]\d?))?",
    re.ASCII,
)
_BARE_US = re.compile(r"0?\d{7}|1\d{7}|20\d{9}|(?:D|RE|PP)\d{5,7}", re.ASCII)
_LONGEST = 40


def parse_id(text: str, country: str = "") -> tuple[str, str]:
    """The id and kind code. What is no patent number is returned as it was written, with no kind.

    `country` is the office, where the source says so apart from the number.
    """
    written = unicodedata.normalize("NFC", text).strip()
    return _publication(written, country.strip().upper()) or (written, "")


def is_publication(id: str) -> bool:
    return bool(_NUMBER.fullmatch(id))


def match_key(id: str) -> str:
    """Equal for two ids of one patent. A bare grant number matches the US patent, as in USPTO-70k."""
    return parse_id(id, "US")[0] if looks_like_us_number(id) else id


def looks_like_us_number(text: str) -> bool:
    return bool(_BARE_US.fullmatch(text))


def application_link(country: str, number: str) -> str:
    """A name that all publications of an application share, as do those that claim its priority."""
    digits = re.sub(r"\D", "", number.partition(".")[0] if country == "EP" else number)
    if country == "US" and len(digits) == 12:  # The year, then the USPTO's own eight digits.
        digits = digits[4:]
    return f"application {country}{digits.lstrip('0')}" if len(digits.lstrip("0")) >= 4 else ""


def _publication(written: str, country: str) -> tuple[str, str] | None:
    if len(written) > _LONGEST:
        return None
    text = " ".join(unicodedata.normalize("NFKC", written).upper().split())
    text = re.sub("[‐-―]", "-", text)
    # HUPD appends the date.
    text = re.sub(r"(?<=[A-Z]\d)-\d{8}$", "", text)
    found = _NUMBER.fullmatch(text)
    stated = not found
    if not (found := found or (_NUMBER.fullmatch(country + text) if country else None)):
        return None
    office, prefix, kind = found[1] or found[2], found[3] or "", found[5] or ""
    digits = re.sub(r"\D", "", found[4])
    if "-" in found[4] and office not in ("JP", "KR") and not kind:
        return None
    if not stated and len(digits) < (4 if kind or prefix else 5):
        return None
    if found[2] and not (kind or country):
        return None
    return office + prefix + _usual_digits(office, digits), kind


def _usual_digits(office: str, digits: str) -> str:
    if office == "US":
        digits = digits.lstrip("0") or "0"
        # The EPO's services drop one zero after an application's year.
        return f"{digits[:4]}0{digits[4:]}" if len(digits) == 10 and digits[:2] == "20" else digits
    if office == "EP":
        return digits.lstrip("0").zfill(7)
    if office == "WO" and len(digits) in (7, 8):
        return ("19" if digits[:2] >= "78" else "20") + digits[:2] + digits[2:].zfill(6)
    return digits
