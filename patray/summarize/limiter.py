"""The one place that lets requests leave, for every worker on every machine.

Workers call `exchange` some twenty times a second, with what happened and what they want next, so the
cost of a call is shared by many requests.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from patray.errors import PatrayError, Stopped
from patray.summarize.congestion import Congestion
from patray.summarize.history import Slot
from patray.summarize.pacing import FULL_SECOND, Pacer
from patray.summarize.service import Credentials, Service
from patray.summarize.settings import SummarizeSettings
from patray.summarize.spending import Spending, Tallies

_LEAD_S, _HORIZON_S = 0.02, 0.2
_SILENT_WORKER_S = 15.0
_BLOCK_ATTEMPTS = 10
_LOOK_AHEAD = 24
_OUTAGE_ERRORS, _OUTAGE_PROBE_S, _OUTAGE_S = 20, 3.0, 900.0
_UNREACHABLE_S = 3.0

Kind = Literal["answered", "throttled", "slow down", "error", "overloaded", "unreachable", "unsent"]


class Want(NamedTuple):
    table: str
    estimate: int
    """Input tokens."""
    dollars: float
    """The most that it can cost."""


class Outcome(NamedTuple):
    """What became of a permit. `dollars` is None if the request may have been billed without a reply."""

    permit: int
    kind: Kind
    dollars: float | None = 0.0
    seconds: float = 0.0
    headers: dict[str, str] | None = None
    message: str = ""
    wait: float | None = None
    attempt: int = 0


@dataclass
class Report:
    worker: str
    blocks: int = 0
    """How many it is working on."""
    wants: list[Want] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    results: list[tuple[str, dict[str, float], str | None]] = field(default_factory=list)
    """For each finished row: its table, its tally and its error."""
    late: list[tuple[int, float]] = field(default_factory=list)
    """Permits that were used late, and when."""
    stop: PatrayError | None = None


class Answer(NamedTuple):
    now: float
    permits: dict[int, tuple[int, float] | None]
    """By position among the wants: a number and when to send, or None if it exceeds the token limit."""
    paused_until: float
    timeout: float
    stopped: bool


class Snapshot(NamedTuple):
    tallies: Tallies
    binding: str
    busy: bool
    stop: PatrayError | None


class Limiter:
    def __init__(
        self,
        settings: SummarizeSettings,
        watch_failures: bool = True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._cap, self._clock = settings.max_output_tokens, clock
        self._pacer = Pacer(
            settings.rpm, settings.tpm, ramp=not settings.is_local and Service.of(settings).is_openai
        )
        self._congestion = Congestion()
        self._spending = Spending(settings.spending_cap)
        self._credentials = Credentials()
        self._held: dict[int, tuple[str, Want, Slot]] = {}
        self._workers: dict[str, tuple[float, int]] = {}
        self._holders: dict[str, list[str]] = {}
        self._results: deque[str | None] = deque(maxlen=200 if watch_failures else 0)
        self._errors, self._errors_since, self._probe_at = 0, 0.0, 0.0
        self._binding = ""
        self._stop: PatrayError | None = None

    def set_credentials(self, credentials: Credentials) -> None:
        self._credentials = credentials

    def credentials(self) -> Credentials:
        return self._credentials

    def halt(self, reason: PatrayError) -> None:
        self._stop = self._stop or reason

    def begin(self, worker: str, block: str) -> list[str] | None:
        """The workers that had this block before, and may have stored some of it. None once stopped."""
        earlier = self._holders.setdefault(block, [])
        if len(earlier) >= _BLOCK_ATTEMPTS:
            self.halt(PatrayError("summarizing workers keep dying, perhaps for lack of memory"))
        if self._stop:
            return None
        earlier.append(worker)
        self._workers[worker] = self._clock(), 1
        return earlier[:-1]

    def snapshot(self) -> Snapshot:
        self._write_off_silent(self._clock())
        busy = any(blocks for _, blocks in self._workers.values())
        return Snapshot(self._spending.tallies(), self._binding, busy, self._stop)

    def exchange(self, report: Report) -> Answer:
        now = self._clock()
        self._workers[report.worker] = now, report.blocks
        self._write_off_silent(now)
        if report.stop:
            self.halt(report.stop)
        for permit, at in report.late:
            self._pacer.history.left_late(permit, at)
        for outcome in report.outcomes:
            self._settle(outcome, now)
        for table, amounts, error in report.results:
            self._spending.count(table, amounts)
            self._results.append(error)
        permits = {} if self._is_failing() or self._stop else self._grant(report, now)
        return Answer(now, permits, self._pacer.paused_until, self._congestion.timeout, bool(self._stop))

    def _grant(self, report: Report, now: float) -> dict[int, tuple[int, float] | None]:
        permits: dict[int, tuple[int, float] | None] = {}
        for position, want in enumerate(report.wants):
            if self._pacer.charge(want.estimate, self._cap) > self._pacer.token_limit():
                permits[position] = None
                continue
            at, limit = max(
                self._pacer.earliest(want.estimate, self._cap), (self._probe_at, "service errors")
            )
            if at > now + _HORIZON_S:
                self._binding = limit
                if limit == FULL_SECOND and position < len(permits) + _LOOK_AHEAD:
                    continue
            elif not self._spending.fits(want.dollars):
                self._binding = "budget"
                if not self._held:
                    self.halt(self._spending.exhausted())
            elif not self._congestion.admits(
                len(self._held), self._pacer.rate(want.estimate, self._cap), now
            ):
                self._binding = "reply time"
            else:
                slot = self._pacer.book(want.estimate, self._cap, max(at, now + _LEAD_S))
                self._spending.reserve(want.dollars)
                self._held[slot.requests] = report.worker, want, slot
                if self._errors >= _OUTAGE_ERRORS:
                    self._probe_at = slot.at + _OUTAGE_PROBE_S
                permits[position] = slot.requests, slot.at
                continue
            break
        return permits

    def _settle(self, outcome: Outcome, now: float) -> None:
        if outcome.permit not in self._held:
            return  # It was written off at its worst cost.
        _, want, slot = self._held.pop(outcome.permit)
        self._spending.settle(want.table, want.dollars, outcome.dollars)
        if outcome.headers is not None:
            self._pacer.learn(slot, outcome.headers)
        if outcome.kind == "answered":
            self._pacer.accepted(slot)
            self._congestion.answered(outcome.seconds, now)
            self._errors, self._probe_at = 0, 0.0
        elif outcome.kind == "throttled":
            self._pacer.refused(slot, outcome.message, outcome.wait, now)
        elif outcome.kind != "unsent":
            if outcome.kind == "slow down":
                self._pacer.slow_down(slot, now)
            elif outcome.kind != "error":
                self._congestion.overloaded(slot.at, len(self._held), now)
            if outcome.wait:
                self._pacer.paused_until = max(self._pacer.paused_until, now + outcome.wait)
            self._note_error(outcome, now)

    def _note_error(self, outcome: Outcome, now: float) -> None:
        """Tell an outage from a few rows that always fail, by counting only the first attempts."""
        if not self._errors:
            self._errors_since = now
        self._errors += outcome.attempt == 0
        lasted = now - self._errors_since
        if outcome.kind == "unreachable" and self._congestion.latency is None and lasted > _UNREACHABLE_S:
            self.halt(PatrayError(f"{outcome.message}; check --base-url and the connection"))
        elif self._errors >= _OUTAGE_ERRORS and lasted > _OUTAGE_S:
            self.halt(Stopped(f"the service has failed for {lasted / 60:.0f} minutes ({outcome.message})"))

    def _is_failing(self) -> bool:
        """Failures come back sooner than summaries, so the verdict waits for what is in flight."""
        errors = [error for error in self._results if error]
        if len(errors) < max(20, 0.9 * len(self._results)):
            return False
        if not self._held:
            self.halt(failing(len(errors), len(self._results), errors[-1]))
        return True

    def _write_off_silent(self, now: float) -> None:
        for worker, (heard, _) in list(self._workers.items()):
            if now - heard > _SILENT_WORKER_S:
                del self._workers[worker]
                for permit in [permit for permit, held in self._held.items() if held[0] == worker]:
                    self._settle(Outcome(permit, "unsent", dollars=None), now)


def failing(failed: int, tried: int, reason: str) -> PatrayError:
    return PatrayError(
        f"{failed} of {tried} patents failed ({reason}); mend the cause, then run with --retry-failed"
    )
