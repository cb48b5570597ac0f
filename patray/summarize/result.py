"""What a summarizing command did."""

from dataclasses import asdict, dataclass, field
from typing import Any

from patray.summarize.quote import Quote, money
from patray.summarize.spending import Tallies

_COUNTS = ("done", "failed", "left", "empty", "repeated_ids", "truncated", "cut_off")
_NOTES = {
    "left": "left",
    "failed": "failed",
    "empty": "with no text",
    "repeated_ids": "with a repeated id",
    "truncated": "made from shortened text",
    "cut_off": "cut off at the output cap",
}


@dataclass(frozen=True)
class SummarizeResult:
    out: str
    tables: list[dict[str, Any]]
    """For each field and prompt: its names, and how the patents of this corpus stand."""
    quote: Quote = field(default_factory=Quote)
    """For what was missing when the command began."""
    tallies: Tallies = field(default_factory=dict)
    seconds: float = 0.0
    dry_run: bool = False

    def count(self, name: str) -> int:
        return sum(table.get(name, 0) for table in self.tables)

    @property
    def spent(self) -> dict[str, float]:
        """By this command alone."""
        names = ("requests", "input_tokens", "output_tokens", "dollars", "unconfirmed_dollars")
        spent = {name: sum(tally[name] for tally in self.tallies.values()) for name in names}
        return spent | {"seconds": self.seconds}

    def to_dict(self) -> dict[str, Any]:
        counts = {name: self.count(name) for name in _COUNTS}
        money = {"quote": asdict(self.quote), "spent": self.spent}
        return {"out": self.out, "dry_run": self.dry_run, **counts, **money, "tables": self.tables}

    def __str__(self) -> str:
        lines = []
        for table in self.tables:
            notes = [f"{table[name]:,} {note}" for name, note in _NOTES.items() if table.get(name)]
            name = f"{table['field']}, {table['prompt']} prompt, {table['model']}"
            lines.append(f"{name}: " + ", ".join([f"{table['done']:,} done", *notes]))
            lines += [f"  {count:,} failed: {reason}" for reason, count in table.get("reasons", {}).items()]
        if self.dry_run:
            return "\n".join([*lines, f"Quote: {self.quote}. Nothing was sent."])
        spent = self.spent
        cost = f" for {money(spent['dollars'])}" if spent["dollars"] else ""
        if spent["unconfirmed_dollars"]:
            cost += f", counting {money(spent['unconfirmed_dollars'])} for replies that never arrived"
        made = f"{spent['requests']:,} requests{cost}" if spent["requests"] or cost else "Nothing was missing"
        return "\n".join([*lines, f"{made}. The summaries are in {self.out}"])
