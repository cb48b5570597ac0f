"""Reading a service's rate limits from its headers and refusals."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from patray.summarize.history import Slot

DAY_S = 86_400
KINDS = {"requests": "requests", "tokens": "tokens", "project-tokens": "project tokens"}

_UNITS = {"d": DAY_S, "h": 3600, "m": 60, "s": 1, "ms": 0.001, "": 1}
_PIECE = re.compile(r"(\d+(?:\.\d+)?)(ms|[dhms]|$)")
_REFUSED = re.compile(r"(requests|tokens) per min\w*(?: \(\w+\))?: Limit (\d+)")
_REQUESTED = re.compile(r"tokens per min.*?Requested (\d+)")


def duration(text: str | None) -> float | None:
    """Seconds, from the likes of `4ms`, `1m4.296s` or a bare number."""
    pieces = _PIECE.findall(text or "")
    return sum(float(amount) * _UNITS[unit] for amount, unit in pieces) if pieces else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds that the service asks to be left alone."""
    if milliseconds := duration(headers.get("retry-after-ms")):
        return milliseconds / 1000
    text = headers.get("retry-after")
    try:
        return max(parsedate_to_datetime(text or "").timestamp() - time.time(), 0)
    except ValueError:
        return duration(text)


def refused_limit(message: str) -> tuple[str, int] | None:
    """The kind and size of the per-minute limit that a refusal names."""
    match = _REFUSED.search(message)
    return (match[1], int(match[2])) if match and int(match[2]) else None


def requested_tokens(message: str) -> int | None:
    """What a refusal says that its request was charged."""
    return int(match[1]) if (match := _REQUESTED.search(message)) else None


def reported(headers: Mapping[str, str], kind: str) -> tuple[float, float | None, float | None] | None:
    """The limit, what remains of it, and the seconds until it is whole again."""
    limit, remaining = (headers.get(f"x-ratelimit-{part}-{kind}", "") for part in ("limit", "remaining"))
    if not limit.isdecimal() or not int(limit):
        return None
    reset = duration(headers.get(f"x-ratelimit-reset-{kind}"))
    return int(limit), int(remaining) if remaining.isdecimal() else None, reset


class TokenRule:
    """What a request takes from the token allowance.

    OpenAI documents the larger of its estimate and the output cap. Other services add the two.
    """

    def __init__(self) -> None:
        self._adds_cap = self._certain = False
        self._scale = 1.0

    def charge(self, estimate: int, cap: int) -> float:
        return estimate * self._scale + cap if self._adds_cap else max(estimate * self._scale, cap)

    def saw_used(self, slot: Slot, used: float) -> None:
        """Headers count other requests too: only the first can suggest a sum, but any can rule it out."""
        if self._certain:
            return
        total, doubt = slot.estimate + slot.cap, min(slot.estimate, slot.cap) / 2
        if used < total - doubt:
            self._adds_cap = False
        elif slot.requests == 1:
            self._adds_cap = used < total + doubt

    def saw_charged(self, slot: Slot, charged: int) -> None:
        """A refusal gives the exact figure."""
        if not self._certain:
            larger, total = max(slot.estimate, slot.cap), slot.estimate + slot.cap
            self._adds_cap, self._certain = abs(charged - total) < abs(charged - larger), True
        if self._adds_cap or charged > slot.cap:
            counted = charged - slot.cap * self._adds_cap
            self._scale += (max(counted / slot.estimate, 1) - self._scale) / 4


@dataclass
class Allowance:
    """One kind of limit. Times are the limiter's, in seconds."""

    given: float | None = None
    learned: float | None = None
    daily: float | None = None
    free_at: float = 0.0
    """When what was sent so far has been paid off at the per-minute rate."""
    _empty_at: float = 0.0
    """When the daily stock would have been empty, refilling steadily since."""

    @property
    def per_minute(self) -> float | None:
        return min(filter(None, [self.given, self.learned]), default=None)

    def learn(
        self, limit: float, remaining: float | None, reset: float | None, at: float, since: float
    ) -> None:
        """Take in the headers of a request sent `at`, after which `since` more was used."""
        used = 0 if remaining is None else limit - remaining
        # The allowance refills steadily, so the time to refill what was used gives its period.
        period = reset * limit / used if reset and used > 0 else None
        if period is None:
            is_daily = limit == self.daily
        elif limit == self.daily:
            is_daily = period > 3600
        else:
            is_daily = (reset or 0) > 3600 or (limit != self.learned and 0.4 < period / DAY_S < 1.5)
        if not is_daily:
            self.learned = limit
            self.daily = None if self.daily == limit else self.daily
        elif remaining is not None:
            self.daily = limit
            self.learned = None if self.learned == limit else self.learned
            self._empty_at = at - (remaining - since) * DAY_S / limit

    def stocked_at(self, amount: float) -> float:
        """When the daily allowance has this much."""
        return self._empty_at + amount * DAY_S / self.daily if self.daily else 0.0

    def use(self, amount: float, at: float, share: float) -> None:
        if limit := self.per_minute:
            self.free_at = at + amount * 60 / (limit * share)
        self._empty_at = self.stocked_at(amount)
