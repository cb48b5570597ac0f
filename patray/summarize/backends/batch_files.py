"""Submitting a batch so that a restart always finds it, and cleaning up after it.

A record is stored before anything is uploaded, and its name goes into the file's name and the batch's
metadata. Wherever a run dies, the next one can therefore ask the service what became of it.
"""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import openai
import pyarrow as pa

from patray.errors import PatrayError, Stopped
from patray.summarize.backends.responses import read_error
from patray.summarize.jobs import Job, Request
from patray.summarize.service import Credentials, Price, Service
from patray.summarize.store import Store, read_records

T = TypeVar("T")

_ENDED = ("completed", "failed", "expired", "cancelled")
_PATIENCE_S, _UNREACHABLE_S = 900.0, 3.0
_CLOCK_SLACK_S = 3600


@dataclass
class Submission:
    name: str
    log: str
    table: str
    model: str
    url: str
    price: Price
    created: float
    tokens: int = 0
    reserved: float = 0.0
    batch: str | None = None
    collected: list[str] | None = None
    """Once the replies are stored: the files that remain to be deleted."""
    rows: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def new(cls, job: Job, price: Price, service: Service) -> Self:
        return cls(uuid.uuid4().hex, job.log, job.table, job.model, service.url, price, time.time())

    def add(self, request: Request, tokens: int, worst: float, characters: int) -> None:
        size = {"characters": characters, "truncated": characters < len(request.text)}
        self.rows.append({"key": request.key, "id": request.id, "worst": worst, **size})
        self.tokens += tokens
        self.reserved += worst


class BatchFiles:
    def __init__(self, store: Store, service: Service, credentials: Credentials) -> None:
        self._folder, self._service, self._credentials = store.batches, service, credentials
        self._client = service.client(credentials, service.connections())
        self.halted = self._reached = self._was_answered = False
        self.endpoint: Any = "/chat/completions" if service.is_azure else "/v1/chat/completions"

    async def close(self) -> None:
        await self._client.close()

    async def recover(self) -> list[Submission]:
        """The batches that earlier runs left at the service. Those that never got there are forgotten."""
        found = []
        for record in read_records(self._folder).values():
            submission = Submission(price=Price(**record.pop("price")), **record)
            if submission.url != self._service.url:
                raise PatrayError(
                    f"batches wait at {submission.url}; collect them with that --base-url first"
                )
            if submission.collected is None and (submission.batch or await self._find(submission)):
                found.append(submission)
            else:
                await self._remove(submission)
        return found

    async def submit(self, submission: Submission, path: Path) -> None:
        (self._folder / f"{submission.name}.parquet").write_table(pa.Table.from_pylist(submission.rows))
        self._save(submission)
        name = f"patray-{submission.name}.jsonl"
        attempts = 0

        async def upload() -> str:
            nonlocal attempts
            if (attempts := attempts + 1) > 1:
                await self._delete(await self._uploads(submission))
            return (await self._client.files.create(file=(name, path.read_bytes()), purpose="batch")).id

        file = await self._patiently(upload, submission)
        attempts = 0

        async def create() -> None:
            nonlocal attempts
            # An attempt whose answer was lost may have made the batch, and a second would double the bill.
            if (attempts := attempts + 1) == 1 or not await self._find(submission):
                batch = await self._client.batches.create(
                    input_file_id=file,
                    endpoint=self.endpoint,
                    completion_window="24h",
                    metadata={"patray": submission.name},
                )
                submission.batch = batch.id

        try:
            await self._patiently(create, submission)
        except PatrayError:
            with suppress(PatrayError):  # Leave no patent text at the service for a batch that it refused.
                if self._was_answered and not await self._find(submission):
                    await self._remove(submission)
            raise
        self._save(submission)

    async def finished(self, submission: Submission) -> Any:
        """The batch, once the service is done with it; else None."""

        async def retrieve() -> Any:
            try:
                return await self._client.batches.retrieve(str(submission.batch))
            except openai.NotFoundError:
                raise PatrayError(
                    f"the service knows no batch {submission.batch}; use the key that submitted it, "
                    f"or delete {self._folder / submission.name}.json to buy its summaries again"
                ) from None

        batch = await self._patiently(retrieve, submission)
        return batch if batch.status in _ENDED else None

    def rows(self, submission: Submission) -> dict[bytes, dict[str, Any]]:
        table = (self._folder / f"{submission.name}.parquet").read_table()
        return {row["key"]: row for row in table.to_pylist()}

    async def results(self, submission: Submission, batch: Any) -> AsyncIterator[dict[str, Any]]:
        for file in filter(None, [batch.output_file_id, batch.error_file_id]):

            async def download(file: str = file) -> bytes:
                try:
                    return (await self._client.files.content(file)).content
                except openai.NotFoundError:
                    return b""  # The service keeps results for 30 days.

            for line in (await self._patiently(download, submission)).splitlines():
                if line.strip():
                    yield json.loads(line)

    async def discard(self, submission: Submission, batch: Any) -> None:
        submission.collected = [
            batch.input_file_id,
            *filter(None, [batch.output_file_id, batch.error_file_id]),
        ]
        self._save(submission)
        await self._remove(submission)

    async def _remove(self, submission: Submission) -> None:
        async def delete() -> None:
            await self._delete(submission.collected or await self._uploads(submission))

        await self._patiently(delete, submission)
        for extension in ("json", "parquet"):
            (self._folder / f"{submission.name}.{extension}").delete()

    async def _uploads(self, submission: Submission) -> list[str]:
        return [f.id async for f in self._client.files.list(purpose="batch") if submission.name in f.filename]

    async def _delete(self, files: list[str]) -> None:
        for file in files:
            with suppress(openai.NotFoundError):
                await self._client.files.delete(file)

    async def _find(self, submission: Submission) -> bool:
        async def search() -> None:
            async for batch in self._client.batches.list(limit=100):  # Newest first
                if (batch.metadata or {}).get("patray") == submission.name:
                    submission.batch = batch.id
                if submission.batch or batch.created_at < submission.created - _CLOCK_SLACK_S:
                    return

        await self._patiently(search, submission)
        return submission.batch is not None

    def _save(self, submission: Submission) -> None:
        record = {name: value for name, value in vars(submission).items() if name != "rows"}
        (self._folder / f"{submission.name}.json").write_json(record | {"price": asdict(submission.price)})

    async def _patiently(self, call: Callable[[], Awaitable[T]], submission: Submission) -> T:
        started, pause = time.monotonic(), 0.25
        while True:
            try:
                result = await call()
                self._reached = True
                return result
            except openai.APIStatusError as error:
                self._reached = self._was_answered = True
                cause = self._credentials.scrub(error.message)
                # A file is sometimes unknown to the batch endpoint for a moment after its upload.
                if not (
                    error.status_code == 400 and "file" in cause.lower() and time.monotonic() - started < 60
                ):
                    cause = read_error(
                        error.status_code, error.body, submission.model, self._credentials
                    ).message
            except openai.APIConnectionError:
                self._was_answered = False
                cause = f"cannot reach {self._service.url}"
            if not self._reached and time.monotonic() - started > _UNREACHABLE_S:
                raise PatrayError(f"{cause}; check --base-url and the connection")
            if time.monotonic() - started > _PATIENCE_S or self.halted:
                raise Stopped(f"the Batch API keeps failing ({cause}); run again to resume")
            await asyncio.sleep(pause)
            pause = min(2 * pause, 10)
