"""How many requests may be in flight, and how long to wait for one. Both follow from the latency."""

import math

_START, _LEAST = 16, 2
_SLOW_S = 30.0


class Congestion:
    def __init__(self) -> None:
        self.latency: float | None = None
        """Smoothed, in seconds."""
        self._unloaded = math.inf
        self._window = float(_START)
        self._ceiling = 128.0
        self._shrunk_at = self._heard_at = -math.inf
        self._full_at = -math.inf

    def admits(self, in_flight: int, rate: float, now: float) -> bool:
        """Whether one more may go, where the limits allow `rate` requests a second."""
        # Enough to use a known allowance. With none known, the window grows until replies slow down.
        needed = 4 * rate * min(self._unloaded, 2.0) if rate < math.inf else 0
        if in_flight < min(max(self._window, needed), self._ceiling):
            return True
        self._full_at = now
        return False

    def answered(self, seconds: float, now: float) -> None:
        first = self.latency is None
        self.latency = latency = seconds if self.latency is None else 0.9 * self.latency + 0.1 * seconds
        # The best latency is slowly forgotten: longer texts take longer without any queue at the service.
        self._unloaded = (
            latency if first else min(self._unloaded * 1.01 ** min(now - self._heard_at, 10), latency)
        )
        self._heard_at = now
        if latency > 2 * _SLOW_S:
            self._window = max(self._window - 0.5, _LEAST)
        elif now - self._full_at < 1 and latency < min(2 * self._unloaded + 0.1, _SLOW_S):
            self._window += 1
        self._ceiling += 2

    def overloaded(self, sent_at: float, in_flight: int, now: float) -> None:
        """A request timed out, or the service could take no more. One round trip counts once."""
        if sent_at > self._shrunk_at:
            self._shrunk_at = now
            self._ceiling = max(in_flight * 0.7, _LEAST)

    @property
    def timeout(self) -> float:
        """Generous, because a request that is abandoned may still be billed."""
        return 120.0 if self.latency is None else max(_SLOW_S, 10 * self.latency)
