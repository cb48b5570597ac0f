"""The requests of the last few seconds, for limits that count each second by itself."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass

RECENT_S = 10.0
_LEAST_JITTER_S, _MOST_JITTER_S = 0.012, 0.15


@dataclass
class Slot:
    """A request's place in the schedule."""

    at: float
    estimate: int
    cap: int
    charge: float
    requests: int
    tokens: float
    """With `requests`, the running totals that include it."""
    counted_until: float
    """When it and all before it have left the service's one-second window."""


class History:
    def __init__(self) -> None:
        self.slots: deque[Slot] = deque()
        self.requests, self.tokens = 0, 0.0
        self._jitter = _LEAST_JITTER_S
        """By how much the time from sending to arrival is taken to vary."""

    @property
    def last(self) -> Slot:
        return self.slots[-1]

    def add(self, at: float, estimate: int, cap: int, charge: float) -> Slot:
        self.requests += 1
        self.tokens += charge
        if self.slots:
            self._jitter = max(self._jitter * 0.99 ** (at - self.last.at), _LEAST_JITTER_S)
        until = max(at + 1 + self._jitter, self.last.counted_until if self.slots else 0)
        self.slots.append(Slot(at, estimate, cap, charge, self.requests, self.tokens, until))
        while self.slots[0].at < at - RECENT_S:
            self.slots.popleft()
        return self.last

    def left_late(self, number: int, at: float) -> None:
        """A busy worker sent this one late, so it fills the service's window for longer than planned."""
        for slot in reversed(self.slots):
            if slot.requests < number:
                break
            slot.counted_until = max(slot.counted_until, at + 1 + self._jitter)

    def widen(self) -> None:
        """A request that should have fitted was refused."""
        self._jitter = min(self._jitter + 0.005, _MOST_JITTER_S)

    def at_most_requests(self, count: int) -> float:
        """When the last second will hold no more than this many."""
        return self.slots[-count - 1].counted_until if count < len(self.slots) else 0.0

    def at_most_tokens(self, tokens: float) -> float:
        after = bisect_left(self.slots, self.tokens - tokens, key=lambda slot: slot.tokens - slot.charge)
        return self.slots[after - 1].counted_until if after else 0.0

    def second_until(self, at: float) -> list[Slot]:
        return [slot for slot in self.slots if at - 1 < slot.at <= at]

    def rates(self, now: float) -> tuple[float, float]:
        """Requests and estimated input tokens a second."""
        seconds = max(min(now, self.last.at) - self.slots[0].at, 1)
        return len(self.slots) / seconds, sum(slot.estimate for slot in self.slots) / seconds
