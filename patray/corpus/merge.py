"""Making one row of all records about a patent: its kinds, its rows in several tables, and joined labels."""

from typing import Any

from patray.corpus.ids import is_publication
from patray.corpus.record import Record, Skip


def merge(records: list[Record]) -> tuple[dict[str, Any], list[Skip]]:
    """The corpus row without its split, and a skip for each record that contradicts an earlier one."""
    own: list[Record] = []
    skips = []
    for record in (record for record in records if not record.authority):
        whole = record.sequence is None
        if rival := next((other for other in own if _contradicts(record, other)), None) if whole else None:
            skips.append(Skip(record.source, "same id, different text", f"kept {rival.source}", record.id))
        else:
            own.append(record)
    row: dict[str, Any] = {"id": next((record.id for record in own if is_publication(record.id)), own[0].id)}
    row["date"] = min((record.date for record in own if record.date), default=None)

    joined = [record for record in records if record.authority]
    ranked = sorted(own + joined, key=_precedence, reverse=True)
    for name in {name for record in own for name in record.texts}:
        equals = _best([record for record in ranked if name in record.texts])
        pieces = {r.sequence: r.texts[name] for r in equals if r.sequence is not None}
        row[name] = "\n".join(pieces.values()) or equals[0].texts[name]
    for scheme in ("cpc", "ipc"):
        equals = _best(
            [record for record in ranked if getattr(record, scheme) and not _main_only(record, scheme)]
        )
        row[scheme] = list(dict.fromkeys(symbol for record in equals for symbol in getattr(record, scheme)))

    # A main IPC from one source must not bring in a class that a better source has dropped.
    best = next((record for record in ranked if record.ipc), None)
    mains = (r for r in ranked if r.main_ipc and (r is best or r.main_ipc in row["ipc"]))
    row["main_ipc"] = next((record.main_ipc for record in mains), None)
    if row["main_ipc"]:
        row["ipc"] = list(dict.fromkeys([row["main_ipc"], *row["ipc"]]))
    return row, skips


def _precedence(record: Record) -> tuple[int, bool, str, str]:
    """Newer kinds win, but a test patent is read as it was given, not as its later grant."""
    if record.authority > 0:  # All rows of label tables count alike, whichever kind they name.
        return record.authority, False, "", ""
    return record.authority, record.split == "test", record.date, record.kind


def _best(ranked: list[Record]) -> list[Record]:
    """The first record and its equals, such as a table's other rows about the patent, in their sequence."""
    equals = [record for record in ranked if _precedence(record) == _precedence(ranked[0])]
    return sorted(equals, key=lambda record: record.sequence or 0)


def _main_only(record: Record, scheme: str) -> bool:
    """A joined table of main symbols adds to a patent's IPC labels, and does not replace them."""
    return (
        scheme == "ipc"
        and record.authority > 0
        and record.sequence is None
        and record.ipc == [record.main_ipc]
    )


def _contradicts(record: Record, other: Record) -> bool:
    if other.sequence is not None:
        return False
    if is_publication(record.id) and _precedence(record) != _precedence(other):
        return False
    return any(other.texts.get(name, text) != text for name, text in record.texts.items())
