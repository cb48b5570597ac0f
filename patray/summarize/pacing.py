"""When each request may leave. Requests are spaced evenly, as a limit may be enforced each second."""

import math
from collections import deque
from collections.abc import Mapping

from patray.summarize.allowance import KINDS, Allowance, TokenRule, refused_limit, reported, requested_tokens
from patray.summarize.history import RECENT_S, History, Slot

RAMP_FLOOR = 1_000_000
"""Input tokens a minute, beyond which OpenAI wants traffic to grow gradually."""
RAMP_GROWTH, RAMP_PERIOD_S = 1.5, 900

FULL_SECOND = "tokens a second"
"""The one limit that a smaller request may get past."""

_SHARE = 0.985
"""Of each limit, which leaves a little for jitter."""
_TOKEN_CATCH_UP, _REQUEST_CATCH_UP = 3, 1.25
_PAUSE_S, _PROBE_S, _ENFORCED_S = 0.25, 0.2, 600.0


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
        self._rule = TokenRule()
        self.charge = self._rule.charge
        self._enforced_until = -math.inf
        self._mean_charge = 0.0
        self.history = History()
        self._heard_of = -math.inf
        self._cut_at = self._slowed_at = -math.inf
        self._refusals: deque[float] = deque(maxlen=3)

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
        return bool(self.history.slots) and self.history.last.at < self._enforced_until

    @property
    def _strict(self) -> bool:
        """Whether the tokens of every single second must fit, and not only their average.

        That wastes half a request a second. Where requests are large, it waits for a refusal to demand it.
        """
        limit = self.token_limit()
        return limit < math.inf and (self._seconds_enforced or self._mean_charge < limit / 60 / 25)

    @property
    def _requests_a_second(self) -> int:
        """Only whole requests fit a second. Where rounding down costs much, this is 0 until a refusal."""
        each_second = (self.allowances["requests"].per_minute or 0) / 60
        if each_second < 1 or (int(each_second) <= 0.975 * each_second and not self._seconds_enforced):
            return 0
        return max(round(int(each_second) * self._share / _SHARE), 1)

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
            times.append((self.history.at_most_tokens(room), FULL_SECOND))
        if count := self._requests_a_second:
            times.append((self.history.at_most_requests(count - 1), "requests a minute"))
        blind = self._heard_of == -math.inf and self.rate(estimate, cap) == math.inf
        if self.history.requests == 1 or (self.history.requests and blind):
            # The first request goes alone, so that its headers show what one request is charged.
            times.append((self.history.last.at + _PROBE_S, "first reply"))
        return max(times)

    def book(self, estimate: int, cap: int, at: float) -> Slot:
        charge = self.charge(estimate, cap)
        slot = self.history.add(at, estimate, cap, charge)
        self._mean_charge += (charge - self._mean_charge) / min(self.history.requests, 100)
        # In a strict second the window decides, and the spacing only keeps requests from bunching.
        token_share = self._share * (
            _TOKEN_CATCH_UP if self._strict and charge < self.token_limit() / 60 else 1
        )
        for kind, allowance in self.allowances.items():
            if kind == "requests":
                confirmed = self._requests_a_second and self._heard_of > -math.inf
                allowance.use(1, at, self._share * (_REQUEST_CATCH_UP if confirmed else 1))
            else:
                allowance.use(charge, at, token_share)
        if self._guess:
            self._guess_free_at = at + 1 / self._guess
        if self._ramp < math.inf:
            seconds = estimate * 60 / self._ramp
            self._ramp_free_at = at + seconds
            # It grows with use, not with time. Below the floor, the service does not mind fast growth.
            period = RAMP_PERIOD_S if self._ramp >= RAMP_FLOOR else RECENT_S
            self._ramp *= RAMP_GROWTH ** (min(seconds, RECENT_S) / period)
        return slot

    def learn(self, slot: Slot, headers: Mapping[str, str]) -> None:
        """Take in a reply's headers, unless a later request has already brought newer ones."""
        if (tokens := reported(headers, "tokens")) and tokens[1] is not None:
            self._rule.saw_used(slot, tokens[0] - tokens[1])
        if slot.at < self._heard_of:
            return
        self._heard_of = slot.at
        for kind, allowance in self.allowances.items():
            if figures := reported(headers, kind):
                before = allowance.per_minute
                since = (
                    self.history.requests - slot.requests
                    if kind == "requests"
                    else self.history.tokens - slot.tokens
                )
                allowance.learn(*figures, slot.at, since)
                if (limit := allowance.per_minute) and limit < (before or math.inf):
                    self._lowered(kind, limit)

    def _lowered(self, kind: str, limit: float) -> None:
        """The last second went out faster than the limit now allows. Pay for it before sending more."""
        self._cut_at = self.history.last.at  # That explains the refusals of all sent so far.
        second = self.history.second_until(self._cut_at)
        used = sum(1 if kind == "requests" else slot.charge for slot in second)
        allowance = self.allowances[kind]
        allowance.free_at = max(allowance.free_at, second[0].at + used * 60 / (limit * _SHARE))

    def accepted(self, slot: Slot) -> None:
        """Win back what refusals took, at about one percent a second."""
        step = 0.01 * RECENT_S / max(len(self.history.slots), RECENT_S)
        self._share = min(self._share + step, _SHARE)
        if self._guess:
            self._guess *= 1 + 2 * step

    def refused(self, slot: Slot, message: str, wait: float | None, now: float) -> None:
        if (named := refused_limit(message)) and not self.allowances[named[0]].learned:
            self.allowances[named[0]].learned = named[1]
            self._lowered(*named)
        if charged := requested_tokens(message):
            self._rule.saw_charged(slot, charged)
        self._refusals.append(now)
        # One refusal delays its own request. Several, or a long wait, mean that nothing will pass.
        burst = len(self._refusals) == 3 and now - self._refusals[0] < 1
        if wait is not None and (burst or wait > 1):
            self.paused_until = max(self.paused_until, now + wait)
        elif burst and slot.at >= self.paused_until:
            self._pause = min(2 * self._pause, RECENT_S) if now - self.paused_until < 1 else _PAUSE_S
            self.paused_until = now + self._pause
        if slot.at <= self._cut_at:
            return
        in_its_second = len(self.history.second_until(slot.at))
        sent = max(self.history.rates(now)[0], in_its_second)
        each_second = (self.allowances["requests"].per_minute or math.inf) / 60
        if "token" in message or (each_second == math.inf and "request" not in message):
            overfilled = self.token_limit() < math.inf and not self._strict
        else:
            overfilled = 1 < each_second < in_its_second
        if overfilled and not self._seconds_enforced:
            self._enforced_until, self._cut_at = now + _ENFORCED_S, self.history.last.at
            self.paused_until = max(self.paused_until, now + _PAUSE_S)
        elif self.rate(slot.estimate, slot.cap) * self._share > 2 * sent:
            # No known limit is near, so an unknown one binds, or another client shares the key.
            if burst or self._guess:
                self._guess = max(min(self._guess or sent, sent) * 0.8, 0.05)
                self._cut_at = self.history.last.at
        else:
            self.history.widen()
            # A hiccup on the way makes a refusal or one burst. Only a repeat shows too high a rate.
            if now - self._cut_at < 3:
                self._share = max(self._share * (0.92 if burst else 0.99), 0.01)
            self._cut_at = self.history.last.at

    def slow_down(self, slot: Slot, now: float) -> None:
        if slot.at > self._slowed_at:
            self._slowed_at = self.history.last.at
            self._ramp = max(min(self._ramp, self.history.rates(now)[1] * 60) / 2, 60 * slot.estimate)
