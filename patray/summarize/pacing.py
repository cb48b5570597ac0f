"""When each request may leave. Requests are spaced evenly, as a limit may be enforced each second."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from patray.summarize.allowance import KINDS, Allowance, refused_limit, reported, requested_tokens

RAMP_FLOOR = 1_000_000
"""Input tokens a minute, beyond which OpenAI wants traffic to grow gradually."""
RAMP_GROWTH, RAMP_PERIOD_S = 1.5, 900

FULL_SECOND = "tokens a second"
"""The one limit that a smaller request may get past."""

_SHARE = 0.985
"""Of each limit. The rest absorbs the jitter between sending a request and its arrival."""
_SECOND = 1 / _SHARE
_RECENT_S, _PAUSE_S, _PROBE_S, _ENFORCED_S = 10.0, 0.25, 0.2, 600.0


@dataclass(frozen=True)
class Slot:
    """A request's place in the schedule."""

    at: float
    estimate: int
    cap: int
    charge: float
    requests: int
    tokens: float
    """With `requests`, the running totals that include it."""


class Pacer:
    def __init__(self, rpm: int | None, tpm: int | None, ramp: bool) -> None:
        self.allowances = {
            "requests": Allowance(rpm),
            "tokens": Allowance(tpm),
            "project-tokens": Allowance(),
        }
        self.paused_until, self._pause = 0.0, _PAUSE_S
        self._ramp = float(RAMP_FLOOR) if ramp else math.inf
        self._ramp_free_at = self._guess_free_at = 0.0
        self._guess: float | None = None
        """Requests a second, where a service refuses some and names no limit."""
        self._share = _SHARE
        self._adds_cap, self._scale = False, 1.0
        self._enforced_until = -math.inf
        self._mean_charge = 0.0
        self._recent: deque[Slot] = deque()
        self._requests, self._tokens = 0, 0.0
        self._heard_of = -math.inf
        self._cut_at = self._slowed_at = -math.inf
        self._refusals: deque[float] = deque(maxlen=3)

    def charge(self, estimate: int, cap: int) -> float:
        """What a request takes from the token allowance."""
        return estimate * self._scale + cap if self._adds_cap else max(estimate * self._scale, cap)

    def token_limit(self) -> float:
        kinds = ("tokens", "project-tokens")
        return min(self.allowances[kind].per_minute or math.inf for kind in kinds)

    def rate(self, estimate: int, cap: int) -> float:
        """Requests a second that the known limits allow, if all were like this one."""
        requests = self.allowances["requests"].per_minute or math.inf
        return min(requests, self.token_limit() / self.charge(estimate, cap)) / 60

    @property
    def _seconds_enforced(self) -> bool:
        """A refusal has shown that each second is counted. It might have been chance, so this lapses."""
        return bool(self._recent) and self._recent[-1].at < self._enforced_until

    @property
    def _strict(self) -> bool:
        """Whether the tokens of every single second must fit, and not only their average.

        That wastes half a request a second. Where requests are large, it waits for a refusal to demand it.
        """
        limit = self.token_limit()
        return limit < math.inf and (self._seconds_enforced or self._mean_charge < limit / 60 / 25)

    @property
    def _whole_requests(self) -> float:
        """The share of the request limit that whole requests can fill in each second: 8 of 8.3, say."""
        each_second = (self.allowances["requests"].per_minute or 0) / 60
        share = int(each_second) / each_second if each_second > 1 else 1
        return share if share > 0.975 or self._seconds_enforced else 1

    def earliest(self, estimate: int, cap: int) -> tuple[float, str]:
        """The first time that such a request may leave, and the limit that decides it."""
        charge = self.charge(estimate, cap)
        times = [(self.paused_until, "a pause after refusals"), (self._ramp_free_at, "gradual ramp")]
        times.append((self._guess_free_at, "refusals"))
        for kind, allowance in self.allowances.items():
            times.append((allowance.free_at, f"{KINDS[kind]} a minute"))
            if allowance.daily:
                times.append(
                    (allowance.stocked_at(1 if kind == "requests" else charge), f"{KINDS[kind]} a day")
                )
        if self._strict:
            room = self.token_limit() / 60 * self._share / _SHARE - charge
            for slot in reversed(self._recent):
                room -= slot.charge
                if room < 0:
                    times.append((slot.at + _SECOND, FULL_SECOND))
                    break
        if self._recent and self._heard_of == -math.inf and not self.rate(estimate, cap) < math.inf:
            # Feel for the limit. A wrong key or a low limit is answered at once, and ends this phase.
            times.append((self._recent[-1].at + _PROBE_S, "first reply"))
        return max(times)

    def book(self, estimate: int, cap: int, at: float) -> Slot:
        charge = self.charge(estimate, cap)
        self._requests += 1
        self._tokens += charge
        self._mean_charge += (charge - self._mean_charge) / min(self._requests, 100)
        # In a strict second the window decides, and the spacing only keeps requests from bunching.
        token_share = self._share * (3 if self._strict and charge < self.token_limit() / 60 else 1)
        for kind, allowance in self.allowances.items():
            if kind == "requests":
                allowance.use(1, at, self._share * self._whole_requests)
            else:
                allowance.use(charge, at, token_share)
        if self._guess:
            self._guess_free_at = at + 1 / self._guess
        if self._ramp < math.inf:
            seconds = estimate * 60 / self._ramp
            self._ramp_free_at = at + seconds
            # It grows with use, not with time. Below the floor, the service does not mind fast growth.
            period = RAMP_PERIOD_S if self._ramp >= RAMP_FLOOR else _RECENT_S
            self._ramp *= RAMP_GROWTH ** (min(seconds, _RECENT_S) / period)
        self._recent.append(Slot(at, estimate, cap, charge, self._requests, self._tokens))
        while self._recent[0].at < at - _RECENT_S:
            self._recent.popleft()
        return self._recent[-1]

    def learn(self, slot: Slot, headers: Mapping[str, str]) -> None:
        """Take in a reply's headers, unless a later request has already brought newer ones."""
        if slot.requests == 1 and (tokens := reported(headers, "tokens")) and tokens[1] is not None:
            self._calibrate(slot, tokens[0] - tokens[1], exact=False)
        if slot.at < self._heard_of:
            return
        self._heard_of = slot.at
        for kind, allowance in self.allowances.items():
            if figures := reported(headers, kind):
                before = allowance.per_minute
                since = self._requests - slot.requests if kind == "requests" else self._tokens - slot.tokens
                allowance.learn(*figures, slot.at, since)
                if (limit := allowance.per_minute) and limit < (before or math.inf):
                    self._lowered(kind, limit)

    def _lowered(self, kind: str, limit: float) -> None:
        """The last second went out faster than the limit now allows. Pay for it before sending more."""
        self._cut_at = self._recent[-1].at  # That explains the refusals of all sent so far.
        second = [slot for slot in self._recent if slot.at > self._cut_at - 1]
        used = sum(1 if kind == "requests" else slot.charge for slot in second)
        allowance = self.allowances[kind]
        allowance.free_at = max(allowance.free_at, second[0].at + used * 60 / (limit * _SHARE))

    def accepted(self, slot: Slot) -> None:
        """Win back what refusals took, at about one percent a second."""
        step = 0.01 * _RECENT_S / max(len(self._recent), _RECENT_S)
        self._share = min(self._share + step, _SHARE)
        if self._guess:
            self._guess *= 1 + 2 * step

    def refused(self, slot: Slot, message: str, wait: float | None, now: float) -> None:
        if (named := refused_limit(message)) and not self.allowances[named[0]].learned:
            self.allowances[named[0]].learned = named[1]
            self._lowered(*named)
        if charged := requested_tokens(message):
            self._calibrate(slot, charged, exact=True)
        self._refusals.append(now)
        # One refusal delays its own request. Several, or a long wait, mean that nothing will pass.
        burst = len(self._refusals) == 3 and now - self._refusals[0] < 1
        if wait is not None and (burst or wait > 1):
            self.paused_until = max(self.paused_until, now + wait)
        elif burst and slot.at >= self.paused_until:
            self._pause = min(2 * self._pause, _RECENT_S) if now - self.paused_until < 1 else _PAUSE_S
            self.paused_until = now + self._pause
        if slot.at <= self._cut_at:
            return
        in_its_second = sum(slot.at - 1 < other.at <= slot.at for other in self._recent)
        sent = max(self._recent_rates(now)[0], in_its_second)
        each_second = (self.allowances["requests"].per_minute or math.inf) / 60
        if "token" in message or (each_second == math.inf and "request" not in message):
            overfilled = self.token_limit() < math.inf and not self._strict
        else:
            overfilled = self._whole_requests == 1 and 1 < each_second < in_its_second
        if overfilled and not self._seconds_enforced:
            self._enforced_until, self._cut_at = now + _ENFORCED_S, self._recent[-1].at
            self.paused_until = max(self.paused_until, now + _PAUSE_S)
        elif self.rate(slot.estimate, slot.cap) * self._share > 2 * sent:
            # No known limit is near, so an unknown one binds, or another client shares the key.
            if burst or self._guess:
                self._guess = max(min(self._guess or sent, sent) * 0.8, 0.05)
                self._cut_at = self._recent[-1].at
        else:
            self._share = max(self._share * (0.85 if burst else 0.99), 0.01)
            self._cut_at = self._recent[-1].at if burst else self._cut_at

    def slow_down(self, slot: Slot, now: float) -> None:
        if slot.at > self._slowed_at:
            self._slowed_at = self._recent[-1].at
            self._ramp = max(min(self._ramp, self._recent_rates(now)[1] * 60) / 2, 60 * slot.estimate)

    def _recent_rates(self, now: float) -> tuple[float, float]:
        """Requests and estimated input tokens a second."""
        seconds = max(min(now, self._recent[-1].at) - self._recent[0].at, 1)
        return len(self._recent) / seconds, sum(slot.estimate for slot in self._recent) / seconds

    def _calibrate(self, slot: Slot, charged: float, exact: bool) -> None:
        """OpenAI documents the larger of the estimate and the output cap; other services add the two.

        The first reply's headers show which, unless other traffic on the key swamps the figure.
        """
        larger, total = max(slot.estimate, slot.cap), slot.estimate + slot.cap
        if not exact and charged > 1.5 * total:
            return
        if not exact or self._scale == 1:
            self._adds_cap = abs(charged - total) < abs(charged - larger)
        counted = charged - slot.cap * self._adds_cap
        if exact and (self._adds_cap or charged > slot.cap):
            self._scale += (max(counted / slot.estimate, 1) - self._scale) / 4
