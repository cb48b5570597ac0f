"""What readers produce: a record, or the reason why there is none."""

from dataclasses import dataclass, field
from typing import Literal

MAIN_FIELDS = ("title", "abstract", "claims", "description")
FURTHER_FIELDS = ("brief_summary", "background", "fig_desc")
LABEL_COLUMNS = ("cpc", "ipc", "main_ipc")
REQUIRABLE = (*MAIN_FIELDS, *FURTHER_FIELDS, *LABEL_COLUMNS, "date")
SPLITS = ("", "train", "valid", "test")
"""In the order of how far a split is held out. Arrays hold the positions."""

Role = Literal["patents", "test", "labels"]


@dataclass(slots=True)
class Record:
    """One publication, or one table row about a patent. Anything unknown is empty."""

    id: str
    source: str
    kind: str = ""
    date: str = ""
    """Of publication, as YYYY-MM-DD."""
    texts: dict[str, str] = field(default_factory=dict)
    cpc: list[str] = field(default_factory=list)
    ipc: list[str] = field(default_factory=list)
    main_ipc: str = ""
    split: str = ""
    links: list[str] = field(default_factory=list)
    """Ids of related publications, and names of its family and applications. Relatives share one."""
    sequence: int | None = None
    """Its place in a table that has a row for each claim or symbol."""
    authority: int = 0
    """For labels: 1 in a table of labels to join, -1 in a document that is read for its labels alone."""


@dataclass(frozen=True, slots=True)
class Skip:
    """A record, or a whole file, that is not in the corpus."""

    source: str
    reason: str
    """One of a few phrases, by which skips are counted."""
    detail: str = ""
    id: str = ""


Item = Record | Skip


class Unreadable(Exception):
    """Raised by a reader. It costs the record or the file at hand, never the run."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def at(self, source: str, id: str = "") -> Skip:
        return Skip(source, self.reason, self.detail, id)
