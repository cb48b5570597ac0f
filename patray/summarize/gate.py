"""A worker's side of the limiter."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Any

from patray.errors import PatrayError, Stopped
from patray.summarize.limiter import Answer, Outcome, Report, Want
from patray.summarize.service import MAX_CONNECTIONS

Call = Callable[..., Awaitable[Any]]
"""Calls a method of the limiter by name, wherever it lives."""

_BUSY_S, _IDLE_S, _LATE_S = 0.04, 0.5, 0.003


class Halted(Exception):
    """The run is stopping, and this request will not be sent."""


class Gate:
    def __init__(self, worker: str, call: Call) -> None:
        self.call = call
        self.report = Report(worker)
        """What the next exchange will carry."""
        self.blocks = 0
        self.halted = asyncio.Event()
        self.timeout = 120.0
        self._waiting: OrderedDict[asyncio.Future[tuple[int, float] | None], Want] = OrderedDict()
        self._out = self._granted = 0
        self._offset = math.inf
        """This machine's clock minus the limiter's."""
        self._paused_until = 0.0
        self._lock = asyncio.Lock()

    async def permit(self, want: Want) -> int | None:
        """Wait until the request may leave. None means that it exceeds the token limit, and never may."""
        while not self.halted.is_set():
            future = asyncio.get_running_loop().create_future()
            self._waiting[future] = want
            if (granted := await future) is None:
                return None
            permit, at = granted
            await asyncio.sleep(at + self._offset - time.monotonic())
            if at >= self._paused_until and not self.halted.is_set():
                if (now := time.monotonic() - self._offset) > at + _LATE_S:
                    self.report.late.append((permit, now))
                return permit
            self.settle(Outcome(permit, "unsent"))
        raise Halted

    def settle(self, outcome: Outcome) -> None:
        self._out -= 1
        self.report.outcomes.append(outcome)

    def halt(self, reason: PatrayError | None = None) -> None:
        self.report.stop = self.report.stop or reason
        self.halted.set()
        while self._waiting:
            if not (future := self._waiting.popitem()[0]).done():
                future.set_exception(Halted())

    async def keep_in_touch(self) -> None:
        while True:
            await asyncio.sleep(_BUSY_S)
            await self.exchange()
            if not self._waiting and not self._out:
                await asyncio.sleep(_IDLE_S if self.halted.is_set() else _BUSY_S)

    async def exchange(self) -> None:
        async with self._lock:
            report, self.report = self.report, Report(self.report.worker)
            room = min(MAX_CONNECTIONS - self._out, 2 * self._granted + 32)
            asking = list(islice(self._waiting.items(), room))
            report.blocks, report.wants = self.blocks, [want for _, want in asking]
            try:
                answer: Answer = await self.call("exchange", report)
            except Exception:  # Whatever became of the limiter, nothing may be sent without it.
                self.halt(Stopped("the limiter was lost"))
                return
            # The quickest round trip gives the truest offset. It creeps up in case the clocks drift.
            self._offset = min(self._offset + 1e-5, time.monotonic() - answer.now)
            self._paused_until, self.timeout = answer.paused_until, answer.timeout
            self._granted = len(answer.permits)
            for position, granted in answer.permits.items():
                future = asking[position][0]
                self._waiting.pop(future, None)
                self._out += granted is not None
                if not future.done():
                    future.set_result(granted)
                elif granted is not None:
                    self.settle(Outcome(granted[0], "unsent"))
            if answer.stopped:
                self.halt()
