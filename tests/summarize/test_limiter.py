"""The limiter against the fake server's meters, on a simulated clock."""

import heapq
import random
from itertools import count

import pytest

from patray.errors import Stopped
from patray.summarize.allowance import duration, retry_after
from patray.summarize.limiter import Limiter, Outcome, Report, Want
from patray.summarize.settings import SummarizeSettings
from tests.fake_openai import FakeOpenAI

LOOPBACK = "http://127.0.0.1:1/v1"


class Simulation:
    def __init__(self, server, sizes=(100, 100), workers=1, latency=(0.5, 1.5), stalls=0, **settings):
        self.now, self.server = 1000.0, FakeOpenAI(**server)
        self.limiter = Limiter(SummarizeSettings(**{"base_url": LOOPBACK} | settings), clock=lambda: self.now)
        self.accepted, self.refused = [], []
        self._stalls, self._late = stalls, []
        self.respond, self._paused_until = None, 0
        self._random, self._sizes, self._latency = random.Random(1), sizes, latency
        self._queues = [[] for _ in range(workers)]
        self._arrivals, self._replies, self._order = [], [], count()

    def run(self, seconds):
        self.started, self.accepted, self.refused = self.now, [], []
        for step in range(int(seconds / 0.04)):
            self.now += 0.04
            while self._arrivals and self._arrivals[0][0] <= self.now:
                self._serve(*heapq.heappop(self._arrivals))
            outcomes = []
            while self._replies and self._replies[0][0] <= self.now:
                outcomes.append(heapq.heappop(self._replies)[2])
            for turn in range(len(self._queues)):
                self._ask((step + turn) % len(self._queues), outcomes if turn == 0 else [])
        return self

    def _ask(self, worker, outcomes):
        queue = self._queues[worker]
        queue += [Want("table", self._random.randint(*self._sizes), 0) for _ in range(100 - len(queue))]
        answer = self.limiter.exchange(Report(str(worker), 1, queue[:], outcomes, late=self._late))
        self._late = []
        self._paused_until = answer.paused_until
        for position, (permit, at) in reversed(answer.permits.items()):
            if self._random.random() < self._stalls:
                at += self._random.uniform(0, 0.05)
                self._late.append((permit, at))
            heapq.heappush(
                self._arrivals, (at + self._random.uniform(0, 0.01), permit, queue.pop(position).estimate)
            )

    def _serve(self, at, permit, tokens):
        if at < self._paused_until:  # A worker hands such a permit back.
            heapq.heappush(self._replies, (at, next(self._order), Outcome(permit, "unsent")))
            return
        charge = tokens + 256 if self.server.behaviour.adds_cap else max(tokens, 256)
        headers, refusal = self.server.meter(charge, at)
        if self.respond or refusal:
            kind, message = self.respond or ("throttled", refusal[1]["error"]["message"])
            self.refused.append(at)
            outcome = Outcome(permit, kind, 0, 0.01, headers, message, self.server.behaviour.retry_after)
        else:
            self.accepted.append((at, charge))
            outcome = Outcome(permit, "answered", 0, self._random.uniform(*self._latency), headers)
        heapq.heappush(self._replies, (at + outcome.seconds, next(self._order), outcome))

    @property
    def rpm(self):
        return len(self.accepted) * 60 / (self.now - self.started)

    @property
    def tpm(self):
        return sum(charge for _, charge in self.accepted) * 60 / (self.now - self.started)

    @property
    def refused_share(self):
        return len(self.refused) / (len(self.refused) + len(self.accepted))


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("given", [None, 3000, 30_000])
def test_the_request_allowance_is_used_without_refusals(workers, given):
    run = Simulation({"rpm": 3000}, workers=workers, rpm=given).run(60)
    assert run.rpm >= 0.95 * 3000
    assert run.refused_share < 0.01
    assert run.limiter.snapshot().binding == "requests a minute"


@pytest.mark.parametrize("enforce", ["second", "bucket"])
@pytest.mark.parametrize("adds_cap", [False, True])
@pytest.mark.parametrize("workers", [1, 4])
def test_the_token_allowance_is_used_however_it_is_counted(enforce, adds_cap, workers):
    server = {"rpm": 30_000, "tpm": 1_500_000, "enforce": enforce, "adds_cap": adds_cap}
    run = Simulation(server, (100, 900), workers).run(60)
    assert run.tpm >= 0.95 * 1_500_000
    assert run.refused_share < 0.01


@pytest.mark.parametrize(("enforce", "used"), [("bucket", 0.95), ("second", 0.75)])
def test_requests_that_are_large_beside_one_seconds_allowance(enforce, used):
    run = Simulation({"tpm": 2_000_000, "enforce": enforce}, (2000, 16_000)).run(120)
    assert run.tpm >= used * 2_000_000
    assert run.refused_share < 0.01


@pytest.mark.parametrize("retry", [None, 1])
def test_a_changing_limit_is_followed(retry):
    run = Simulation({"rpm": 3000, "retry_after": retry}).run(10)
    run.server.configure(rpm=1500)
    assert len(run.run(20).refused) < 16
    assert run.rpm >= 0.9 * 1500
    run.server.configure(rpm=6000)
    assert run.run(30).rpm >= 0.9 * 6000


@pytest.mark.parametrize(
    ("rpm", "enforce", "possible"), [(30, "second", 30), (200, "second", 180), (200, "bucket", 200)]
)
def test_a_limit_that_is_no_whole_number_a_second(rpm, enforce, possible):
    run = Simulation({"rpm": rpm, "enforce": enforce}).run(180)
    assert run.rpm >= 0.95 * possible
    assert len(run.refused) <= 4


@pytest.mark.parametrize("limit", [{"rpm": 3000}, {"tpm": 1_500_000}])
def test_requests_that_a_busy_worker_sends_late_cause_no_refusals(limit):
    run = Simulation(limit, (100, 900), workers=4, stalls=0.05).run(60)
    assert len(run.accepted) > 2700
    assert len(run.refused) <= 2


def test_earlier_use_of_the_key_is_not_mistaken_for_another_way_of_counting():
    run = Simulation({"tpm": 1_500_000}, (500, 500))
    run.server.meter(256, run.now + 0.062)
    assert run.run(60).tpm >= 0.95 * 1_500_000


def test_a_lower_limit_of_the_users_wins():
    assert 570 <= Simulation({"rpm": 3000}, rpm=600).run(60).rpm <= 600


def test_a_limit_that_no_header_reports_is_found():
    run = Simulation({"rpm": 3000, "headers": False}).run(30).run(120)
    assert run.rpm >= 0.7 * 3000
    assert run.refused_share < 0.03


def test_a_daily_allowance_is_spent_at_full_speed_and_then_as_it_refills():
    run = Simulation({"rpm": 3000, "daily": 2000}).run(30)
    assert 0.75 * 3000 <= run.rpm <= 3000
    run.run(30)
    assert 1 <= len(run.run(120).accepted) <= 3
    assert not run.refused
    assert run.limiter.snapshot().binding == "requests a day"


def test_traffic_to_openai_grows_by_half_every_quarter_hour():
    limits = {"rpm": 30_000, "tpm": 180_000_000}
    run = Simulation(limits, (8000, 8000), base_url="https://api.openai.com/v1")
    first = run.run(60).tpm
    assert 950_000 <= first <= 1_030_000
    assert run.run(840).run(60).tpm == pytest.approx(1.5 * first, rel=0.03)
    assert Simulation(limits, (8000, 8000)).run(10).tpm > 50_000_000


def test_elsewhere_the_ramp_begins_after_slow_down():
    run = Simulation({"rpm": 3000}, (2000, 2000)).run(15)
    run.respond = "slow down", ""
    run.run(0.1).respond = None
    assert run.run(30).rpm == pytest.approx(1500, rel=0.1)


def test_concurrency_follows_the_latency():
    assert Simulation({"rpm": 3000}, latency=(8, 12)).run(60).run(30).rpm >= 0.95 * 3000


def test_an_outage_is_probed_gently_and_ends_the_run_in_time():
    run = Simulation({"rpm": 3000}).run(5)
    run.respond = "error", "HTTP 500"
    assert len(run.run(120).refused) < 150
    run.respond = None
    assert run.run(10).run(20).rpm >= 0.95 * 3000
    run.respond = "error", "HTTP 500"
    assert isinstance(run.run(1000).limiter.snapshot().stop, Stopped)


def test_what_a_dead_worker_reserved_counts_as_spent():
    now = [1000.0]
    limiter = Limiter(SummarizeSettings(base_url=LOOPBACK, rpm=6000, budget=1), clock=lambda: now[0])
    want = Want("table", 100, 0.4)
    for granted in (1, 1, 0):
        assert len(limiter.exchange(Report("dead", 1, [want] * 5)).permits) == granted
        now[0] += 1
    now[0] += 60
    assert limiter.exchange(Report("alive", 1, [want])).stopped
    assert limiter.snapshot().tallies["table"]["unconfirmed_dollars"] == 0.8


def test_durations_and_retry_after_are_read():
    assert [duration(text) for text in ("0s", "4ms", "1m4.5s", "2h1m0s", "3", "")] == [
        0,
        0.004,
        64.5,
        7260,
        3,
        None,
    ]
    assert retry_after({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert retry_after({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}) == 0
