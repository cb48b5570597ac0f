"""What `prepare` reports."""

from dataclasses import asdict, dataclass
from typing import Any

from patray.artifacts import Location
from patray.corpus.job import Tally
from patray.corpus.publish import OVERLAPS, SKIPPED
from patray.corpus.record import SPLITS


@dataclass(frozen=True)
class PrepareResult:
    """`records` = `patents` + `merged` + `skipped`. A file that cannot be read counts as one record."""

    corpus: str
    records: int
    patents: int
    merged: int
    """Further kinds and table rows that went into a patent's row."""
    skipped: int
    skip_reasons: dict[str, int]
    skip_examples: dict[str, str]
    skipped_file: str
    columns: dict[str, int]
    """How many patents have each."""
    unlabelled: int
    splits: dict[str, int]
    overlaps: int
    """Patents with a relative or identical text in another given split."""
    labels: dict[str, int]
    """Records of the label sources: `seen` = `joined` + `unmatched` + `skipped`."""
    notes: list[str]
    unchanged: bool = False
    """The corpus was up to date, and these are the counts of the run that made it."""

    @staticmethod
    def of(tally: Tally, out: Location, columns: list[str]) -> "PrepareResult":
        counts, splits = tally.counts, tally.under("split")
        label_counts = {name: counts[f"labels {name}"] for name in ("seen", "joined", "unmatched", "skipped")}
        return PrepareResult(
            corpus=str(out),
            records=counts["seen"],
            patents=counts["patents"],
            merged=counts["merged"],
            skipped=counts["skipped"],
            skip_reasons=dict(tally.reasons.most_common()),
            skip_examples={reason: _printable(example) for reason, example in tally.examples.items()},
            skipped_file=str(out / SKIPPED),
            columns={name: counts[f"with {name}"] for name in columns if name not in ("id", "split")},
            unlabelled=counts["unlabelled"],
            splits={name: splits[name] for name in (*SPLITS, "none") if name in splits},
            overlaps=counts["overlaps"],
            labels=label_counts if label_counts["seen"] else {},
            notes=[
                f"{n:,} {remark}, first {_printable(first)}" for remark, (n, first) in tally.notes.items()
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [
            f"{self.corpus}{' is up to date' if self.unchanged else ''}: {self.patents:,} patents from "
            f"{self.records:,} records ({self.merged:,} merged, {self.skipped:,} skipped)",
            f"  splits: {_counted(self.splits)}",
            f"  with: {_counted(self.columns)}",
        ]
        if self.unlabelled:
            lines.append(f"  unlabelled, and never trained on: {self.unlabelled:,}")
        if self.labels:
            lines.append(f"  label records: {_counted(self.labels)}")
        if self.overlaps:
            listing = self.skipped_file.removesuffix(SKIPPED) + OVERLAPS
            lines.append(f"  the given splits overlap in {self.overlaps:,} patents, listed in {listing}")
        if self.skip_reasons:
            lines.append(f"  skipped, all listed in {self.skipped_file}:")
            lines += [
                f"    {n:,} {why}, first {self.skip_examples[why]}" for why, n in self.skip_reasons.items()
            ]
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])


def why_empty(tally: Tally) -> str:
    """The commonest reasons for skips, on one line."""
    reasons = [f"{n:,} {why} ({_printable(tally.examples[why])})" for why, n in tally.reasons.most_common(3)]
    return "skipped " + "; ".join(reasons) if reasons else "the inputs hold no records"


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _printable(text: str) -> str:
    """File names and parsers' messages can hold line breaks and terminal codes."""
    return "".join(character if character.isprintable() else " " for character in text)
