"""One member of the pool: it sends a block's requests to a backend and stores the replies itself."""

import asyncio
import uuid
from collections.abc import Sequence
from contextlib import suppress

from patray.errors import PatrayError
from patray.summarize.backends import Summarizer, load_backend
from patray.summarize.gate import Call, Gate, Halted
from patray.summarize.jobs import Block, Job, Request
from patray.summarize.journal import FLUSH_INTERVAL_S, Journal, read_keys
from patray.summarize.service import Credentials
from patray.summarize.settings import SummarizeSettings
from patray.summarize.spending import tally
from patray.summarize.store import Store

GRACE_S = 10.0
"""How long a stopping run waits for replies that it will be billed for anyway."""


class Worker:
    def __init__(
        self, store: Store, jobs: Sequence[Job], settings: SummarizeSettings, run: str, call: Call
    ) -> None:
        self._store, self._jobs, self._settings = store, jobs, settings
        self._name = f"{run}-{uuid.uuid4().hex[:6]}"
        self._journal = Journal(store, self._name)
        self._gate = Gate(self._name, call)
        self._credentials = Credentials()
        self._backend: asyncio.Task[Summarizer] | None = None
        self._chores: list[asyncio.Task[None]] = []
        self._requests: set[asyncio.Task[None]] = set()

    async def summarize(self, block: Block) -> None:
        """Returns once the block's replies are in storage, or the run has stopped. Errors stop the run."""
        if not self._chores:
            chores = [self._gate.keep_in_touch(), self._keep_storing(), self._abandon_after_halt()]
            self._chores = [asyncio.create_task(chore) for chore in chores]
        self._gate.blocks += 1
        try:
            earlier = await self._gate.call("begin", self._name, block.name)
            if earlier is not None:
                await self._summarize(block, tuple(earlier))
        except Exception as error:
            self._fail(error)
        finally:
            await self._flush()
            self._gate.blocks -= 1
            await self._gate.exchange()

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        if self._backend:
            with suppress(Exception):  # One that failed to load has stopped the run already.
                await (await self._backend).close()

    async def _summarize(self, block: Block, earlier: tuple[str, ...]) -> None:
        job, requests = self._jobs[block.job], block.requests
        if earlier:
            _, stored = await asyncio.to_thread(read_keys, self._store.replies(job.log), earlier)
            keys = set(stored["key"].to_pylist())
            requests = [request for request in requests if request.key not in keys]
        self._backend = self._backend or asyncio.create_task(self._load())
        backend = await self._backend
        if self._gate.halted.is_set():
            return
        tasks = [asyncio.create_task(self._one(backend, job, request)) for request in requests]
        self._requests.update(tasks)
        await asyncio.gather(*tasks, return_exceptions=True)
        self._requests.difference_update(tasks)

    async def _load(self) -> Summarizer:
        self._credentials = await self._gate.call("credentials")
        return await asyncio.to_thread(load_backend, self._settings, self._gate, self._credentials)

    async def _one(self, backend: Summarizer, job: Job, request: Request) -> None:
        try:
            reply = await backend.summarize(job, request.text)
        except Halted:
            return
        except Exception as error:
            self._fail(error)
            return
        self._journal.add(job.log, request.id, request.key, reply)
        self._gate.report.results.append((job.table, tally(reply), reply.error))

    async def _keep_storing(self) -> None:
        while True:
            await asyncio.gather(self._flush(), asyncio.sleep(FLUSH_INTERVAL_S))

    async def _flush(self) -> None:
        try:
            await self._journal.flush()
        except Exception as error:  # Buying more than can be stored would waste it.
            self._fail(PatrayError(f"cannot store replies in {self._store.root}: {error}"))

    async def _abandon_after_halt(self) -> None:
        await self._gate.halted.wait()
        await asyncio.sleep(0 if self._settings.is_local else GRACE_S)
        for task in self._requests:
            task.cancel()

    def _fail(self, error: Exception) -> None:
        if isinstance(error, PatrayError):
            self._gate.halt(type(error)(self._credentials.scrub(str(error))))
        else:
            self._gate.halt(PatrayError(self._credentials.scrub(f"summarizing failed: {error!r}")))
