"""What the user sees while work runs. All of it goes to stderr."""

import sys
import time
from datetime import timedelta
from typing import Self

LOG_INTERVAL_S = 20


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Progress:
    """A bar with the time left on a terminal, and a plain line now and then in a log."""

    def __init__(self, title: str, total: float | None = None) -> None:
        from rich import progress
        from rich.console import Console

        self.title, self.total, self.done, self.note = title, total, 0.0, ""
        self._started = self._logged = time.monotonic()
        self._first: tuple[float, float] | None = None
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[state]}", markup=False),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(title, total=total, state="")

    def __enter__(self) -> Self:
        if self._bar.disable:
            say(f"{self.title}...")
        else:
            self._bar.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        took = f"done in {_clock(time.monotonic() - self._started)}"
        state = ", ".join(filter(None, [took, self.note])) if error is None else self._state()
        if not self._bar.disable:
            if error is None:
                self._bar.update(self._task, total=1, completed=1, state=state)
            self._bar.stop()
        elif error is None:
            say(f"{self.title}: {state}")

    def update(self, done: float, note: str | None = None, total: float | None = None) -> None:
        """Set how much is done in all, and optionally a new note or total."""
        now = time.monotonic()
        self.done = done
        self.total = self.total if total is None else total
        self.note = self.note if note is None else note
        # Start-up time and work resumed from an earlier run say nothing about the rate.
        if self._first is None and done:
            self._first = now, done
        self._bar.update(self._task, completed=done, total=self.total, state=self._state())
        if self._bar.disable and now - self._logged >= LOG_INTERVAL_S:
            self._logged = now
            say(f"{self.title}: {self._state()}")

    def advance(self, amount: float = 1, note: str | None = None) -> None:
        self.update(self.done + amount, note)

    def _state(self) -> str:
        parts = [f"{min(self.done / self.total, 1):.0%}" if self.total else f"{self.done:,.0f}"]
        if self.total and self._first and self.done > self._first[1]:
            rate = (self.done - self._first[1]) / max(time.monotonic() - self._first[0], 1e-9)
            parts.append(f"{_clock(max(self.total - self.done, 0) / rate)} left")
        return ", ".join(filter(None, [*parts, self.note]))


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
