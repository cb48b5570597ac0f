"""The requests of the last few seconds, for limits that count each second by itself."""

from bisect import insort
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


class History:
    def __init__(self) -> None:
        self.slots: deque[Slot] = deque()
        self.requests, self.tokens = 0, 0.0
        self._window: list[tuple[float, int, float]] = []
        """What the service's last second holds: until when, the request's number, and its tokens."""
        self._window_tokens = 0.0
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
        self.slots.append(Slot(at, estimate, cap, charge, self.requests, self.tokens))
        insort(self._window, (at + 1 + self._jitter, self.requests, charge))
        self._window_tokens += charge
        while self._window[0][0] <= at:
            self._window_tokens -= self._window.pop(0)[2]
        while self.slots[0].at < at - RECENT_S:
            self.slots.popleft()
        return self.last

    def left_late(self, number: int, at: float) -> None:
        """A busy worker sent this one late, so it fills the service's window for longer than planned."""
        for position in reversed(range(len(self._window))):
            if self._window[position][1] == number:
                charge = self._window.pop(position)[2]
                insort(self._window, (at + 1 + self._jitter, number, charge))
                return

    def widen(self) -> None:
        """A request that should have fitted was refused."""
        self._jitter = min(self._jitter + 0.005, _MOST_JITTER_S)

    def at_most_requests(self, count: int) -> float:
        """When the last second will hold no more than this many."""
        return self._window[-count - 1][0] if count < len(self._window) else 0.0

    def at_most_tokens(self, tokens: float) -> float:
        excess, at = self._window_tokens - tokens, 0.0
        for until, _, charge in self._window:
            if excess <= 0:
                break
            excess, at = excess - charge, until
        return at

    def second_until(self, at: float) -> list[Slot]:
        return [slot for slot in self.slots if at - 1 < slot.at <= at]

    def rates(self, now: float) -> tuple[float, float]:
        """Requests and estimated input tokens a second."""
        seconds = max(min(now, self.last.at) - self.slots[0].at, 1)
        return len(self.slots) / seconds, sum(slot.estimate for slot in self.slots) / seconds
