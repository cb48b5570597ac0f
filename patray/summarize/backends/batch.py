"""OpenAI's Batch API: half the price, within a day.

The service does the work, so the driver only streams files to it and collects the results.
"""

import asyncio
import json
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from patray.errors import PatrayError, Stopped
from patray.summarize.backends.batch_files import BatchFiles, Submission
from patray.summarize.backends.responses import SHORTEST_TEXT, Problem, read_completion, read_error
from patray.summarize.backends.tokens import Cutter
from patray.summarize.blocks import Order
from patray.summarize.jobs import Job, Reply, Request
from patray.summarize.journal import Journal
from patray.summarize.limiter import Snapshot, failing
from patray.summarize.service import Credentials, Service
from patray.summarize.spending import Spending, tally

MAX_REQUESTS, MAX_BYTES = 50_000, 200_000_000
_FIRST_POLL_S, _LONGEST_POLL_S = 0.2, 60.0
_ATTEMPTS = 4
_NEVER_RAN = ("batch_expired", "batch_cancelled", "batch_failed")
_BUDGET_USED = 0.95
"""Enough of it. Each further batch would take hours to spend a quarter of what remains."""

Name = tuple[str, bytes]
"""A request's log and key."""


class Batcher:
    def __init__(self, order: Order, credentials: Credentials) -> None:
        self._order, self._credentials, self._settings = order, credentials, order.settings
        self._service = Service.of(order.settings)
        self._price = self._service.price(order.settings)
        self._files = BatchFiles(order.store, self._service, credentials)
        self._journal = Journal(order.store, f"{order.run}-batch")
        self._spending = Spending(order.settings.spending_cap)
        self._cutter = Cutter(order.settings.tokenizer) if order.settings.tokenizer else None
        self._queue_limit = order.settings.queue_tokens
        self._out: list[Submission] = []
        self._again: dict[Name, int | None] = {}
        """Requests to submit once more, with the length to cut them to."""
        self._attempts: dict[Name, int] = defaultdict(int)
        self._proven = False
        self._stop: PatrayError | None = None
        self._snapshot = Snapshot({}, "", False, None)

    def halt(self, reason: PatrayError) -> None:
        self._stop, self._files.halted = self._stop or reason, True

    def snapshot(self) -> Snapshot:
        return self._snapshot._replace(stop=self._stop)

    async def run(self) -> None:
        try:
            waiting: set[Name] = set()
            for submission in await self._files.recover():
                waiting.update((submission.log, key) for key in self._files.rows(submission))
                self._track(submission)
            await self._round(lambda name: name not in waiting, {})
            while self._again:
                again, self._again = self._again, {}
                if not await self._round(again.__contains__, again):
                    break  # What is left belongs to another corpus or other settings.
        except PatrayError as error:
            self.halt(error)
        finally:
            await self._files.close()

    async def _round(self, wanted: Callable[[Name], bool], shorter: Mapping[Name, int | None]) -> bool:
        """Submit the wanted requests and collect all batches. Returns whether there were any such."""
        some = False
        with tempfile.TemporaryDirectory(prefix="patray-") as scratch:
            path = Path(scratch, "requests.jsonl")
            draft: Submission | None = None
            with path.open("wb") as file:
                for job, request, characters, line, tokens, worst in self._lines(wanted, shorter):
                    some = True
                    if tokens > self._queue_limit:
                        too_large = Problem("too large", f"about {tokens:,} tokens, for the queue")
                        self._store(job.log, job.table, request.id, request.key, too_large.failure())
                        continue
                    if draft and not (
                        draft.log == job.log
                        and len(draft.rows) < MAX_REQUESTS
                        and file.tell() + len(line) <= MAX_BYTES
                        and self._has_room(draft.tokens + tokens, draft.reserved + worst)
                    ):
                        await self._submit(draft, file, path)
                        draft = None
                    if draft is None:
                        await self._make_room(tokens, worst)
                        draft = Submission.new(job, self._price, self._service)
                    file.write(line)
                    draft.add(request, tokens, worst, characters)
                if draft:
                    await self._submit(draft, file, path)
        await self._journal.flush()
        await self._wait_until(lambda: not self._out, "the batches")
        return some

    def _lines(
        self, wanted: Callable[[Name], bool], shorter: Mapping[Name, int | None]
    ) -> Iterator[tuple[Job, Request, int, bytes, int, float]]:
        for job, request in self._order.requests():
            if self._stop:
                raise self._stop
            if not wanted((job.log, request.key)):
                continue
            text = self._cutter.for_service(job, request.text) if self._cutter else request.text
            text = text[: shorter.get((job.log, request.key))]
            line = {"custom_id": request.key.hex(), "method": "POST", "url": self._files.endpoint}
            data = json.dumps(line | {"body": job.body(text)}, ensure_ascii=False).encode() + b"\n"
            worst = self._price.cost(job.most_tokens(text), self._settings.max_output_tokens)
            yield job, request, len(text), data, job.estimate(text), worst

    def _has_room(self, tokens: int, dollars: float) -> bool:
        queued = sum(submission.tokens for submission in self._out)
        return queued + tokens <= self._queue_limit and self._spending.fits(dollars)

    async def _make_room(self, tokens: int, worst: float) -> None:
        """Wait for room for a batch that is worth the wait, not for one request."""

        def ready() -> bool:
            return not self._out or self._has_room(max(tokens, self._queue_limit // 20), 100 * worst)

        await self._wait_until(ready, "the queue limit" if self._spending.fits(100 * worst) else "budget")
        nearly_spent = self._spending.spent > _BUDGET_USED * self._spending.budget
        if not self._spending.fits(100 * worst if nearly_spent else worst):
            await self._wait_until(lambda: not self._out, "budget")
            raise self._spending.exhausted()

    async def _submit(self, draft: Submission, file: IO[bytes], path: Path) -> None:
        file.flush()
        await self._files.submit(draft, path)
        self._track(draft)
        file.seek(0)
        file.truncate()

    def _track(self, submission: Submission) -> None:
        submission.rows = []  # They are in storage, and may be millions in all.
        self._out.append(submission)
        self._spending.reserve(submission.reserved)

    async def _wait_until(self, ready: Callable[[], bool], binding: str) -> None:
        pause = _FIRST_POLL_S
        while not ready():
            self._show(binding)
            until = time.monotonic() + pause
            while time.monotonic() < until and not self._stop:
                await asyncio.sleep(_FIRST_POLL_S)
            if self._stop:
                raise self._stop
            pause = min(pause * 1.5, _LONGEST_POLL_S)
            for submission in list(self._out):
                if batch := await self._files.finished(submission):
                    await self._collect(submission, batch)
        self._show(binding)

    def _show(self, binding: str) -> None:
        self._snapshot = Snapshot(self._spending.tallies(), binding, False, None)

    async def _collect(self, submission: Submission, batch: Any) -> None:
        """Replies are stored before anything is deleted, so a crash here only collects them again."""
        rows = self._files.rows(submission)
        replies: list[Reply] = []
        stop = self._read_failure(submission, batch)
        async for result in self._files.results(submission, batch):
            if row := rows.pop(bytes.fromhex(result["custom_id"]), None):
                try:
                    replies += self._read(submission, row, result)
                except PatrayError as error:
                    stop = stop or error
        # A row with no result never ran if its batch failed. Otherwise it may have been billed.
        lost = 0.0 if batch.status == "failed" else sum(row["worst"] for row in rows.values())
        for row in rows.values():
            code = "batch_failed" if batch.status == "failed" else "no result"
            replies += self._read(submission, row, {"error": {"code": code}})
        await self._journal.flush()
        self._out.remove(submission)
        self._spending.settle(submission.table, lost, None)
        self._spending.settle(submission.table, submission.reserved - lost, sum(r.dollars for r in replies))
        self._show("")
        await self._files.discard(submission, batch)
        errors = [reply.error for reply in replies if reply.error]
        if self._order.watch_failures and len(errors) >= max(20, 0.9 * len(replies)):
            stop = stop or failing(len(errors), len(replies), errors[-1])
        if batch.status == "cancelled":
            stop = stop or Stopped(f"the batch {batch.id} was cancelled; run again to submit the rest")
        if stop:
            raise stop

    def _read(self, submission: Submission, row: dict[str, Any], result: dict[str, Any]) -> list[Reply]:
        """Store a request's reply and return it, or note that the request is to be submitted again."""
        name, response = (submission.log, row["key"]), result.get("response") or {}
        status, body, reply = response.get("status_code"), response.get("body"), None
        if status == 200:
            self._proven = True
            unreadable = replace(
                Problem("error", "the reply is no chat completion").failure(), dollars=row["worst"]
            )
            reply = read_completion(body, submission.price, row["worst"]) or unreadable
        else:
            problem = Problem("error", str((result.get("error") or {}).get("code")))
            if status:
                problem = read_error(status, body, submission.model, self._credentials, self._proven)
            if problem.kind == "too long" and row["characters"] > SHORTEST_TEXT:
                self._again[name] = max(problem.shorter(row["characters"]), SHORTEST_TEXT)
                return []
            self._attempts[name] += problem.message not in _NEVER_RAN
            if not problem.is_final and self._attempts[name] < _ATTEMPTS:
                self._again[name] = row["characters"] if row["truncated"] else None
                return []
            reply = problem.failure()
        reply.truncated = row["truncated"]
        self._store(submission.log, submission.table, row["id"], row["key"], reply)
        return [reply]

    def _read_failure(self, submission: Submission, batch: Any) -> PatrayError | None:
        """A batch that failed as a whole. If the queue was full, learn its size; else stop."""
        if batch.status != "failed":
            return None
        error = ((batch.errors and batch.errors.data) or [None])[0]
        message = self._credentials.scrub(f"{error.code}: {error.message}" if error else "no reason given")
        if "token_limit_exceeded" not in message:
            kind = Stopped if re.search("quota|billing", message) else PatrayError
            return kind(f"the batch {batch.id} failed ({message})")
        named = re.search(r"Limit: (\d[\d,]*)", message)
        limit = int(named[1].replace(",", "")) if named else self._queue_limit
        if len(self._out) == 1 and submission.tokens <= min(limit, self._queue_limit) // 16:
            return Stopped(f"other batches fill the account's queue; run again later ({message})")
        # Its count of tokens can exceed the estimate, so keep under the limit that it names.
        self._queue_limit = int(min(limit * 0.9, self._queue_limit * 0.7)) or 1
        return None

    def _store(self, log: str, table: str, patent: str, key: bytes, reply: Reply) -> None:
        self._journal.add(log, patent, key, reply)
        self._spending.count(table, tally(reply))
