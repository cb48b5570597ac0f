"""The budget of one command, and the tally of what it bought."""

from collections import Counter, defaultdict

from patray.errors import Stopped
from patray.summarize.jobs import Reply
from patray.summarize.quote import money

Tallies = dict[str, dict[str, float]]
"""By table: requests, failed, input_tokens, output_tokens, dollars and unconfirmed_dollars."""


def tally(reply: Reply) -> dict[str, float]:
    tokens = {"input_tokens": reply.input_tokens or 0, "output_tokens": reply.output_tokens or 0}
    return {"requests": 1, "failed": int(reply.error is not None), **tokens}


class Spending:
    """A request reserves the most that it can cost, and settles on what it did cost."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.spent = self.reserved = 0.0
        self._tallies: dict[str, Counter[str]] = defaultdict(Counter)

    def fits(self, dollars: float) -> bool:
        return not dollars or self.spent + self.reserved + dollars <= self.budget

    def reserve(self, dollars: float) -> None:
        self.reserved += dollars

    def settle(self, table: str, reserved: float, dollars: float | None) -> None:
        """`dollars` is None where the service may have billed a reply that never arrived."""
        self.reserved = max(self.reserved - reserved, 0)
        cost = reserved if dollars is None else dollars
        self.spent += cost
        self.count(table, {"dollars": cost, "unconfirmed_dollars": cost if dollars is None else 0})

    def count(self, table: str, amounts: dict[str, float]) -> None:
        self._tallies[table].update(amounts)

    def tallies(self) -> Tallies:
        names = ("requests", "failed", "input_tokens", "output_tokens", "dollars", "unconfirmed_dollars")
        return {table: {name: counts[name] for name in names} for table, counts in self._tallies.items()}

    def exhausted(self) -> Stopped:
        return Stopped(
            f"the budget of {money(self.budget)} is reached ({money(self.spent)} spent) and all replies are "
            "saved; run again to go on, with a larger --budget if need be"
        )
