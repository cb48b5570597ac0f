"""Planning and publishing for a whole corpus: in Ray tasks, or in this process for a small one."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from patray import runtime
from patray.artifacts import Location
from patray.corpus.table import Corpus
from patray.errors import find_cause
from patray.progress import Progress
from patray.summarize.jobs import Job
from patray.summarize.journal import compact
from patray.summarize.plan import Plan, scan, survey
from patray.summarize.publish import publish
from patray.summarize.store import Store

_SMALL_ROWS, _SMALL_BYTES = 20_000, 256 << 20
_SCAN_ROWS = 40_000


class Surveyor:
    def __init__(self, corpus: Corpus, store: Store, jobs: Sequence[Job], limit: int | None) -> None:
        self.corpus, self.store, self.jobs, self.limit = corpus, store, jobs, limit
        self.pieces = [piece for piece in corpus.pieces() if piece.start < (limit or corpus.rows)]
        rows = sum(piece.rows for piece in self.pieces)
        files = {piece.file for piece in self.pieces}
        self.is_large = min(rows, limit or rows) > _SMALL_ROWS or (
            limit is None and sum(file.info().size for file in files) > _SMALL_BYTES
        )
        self._connected = False

    def connect(self) -> None:
        if not self._connected:
            runtime.require("summarizing")
            runtime.require_shared_storage(self.corpus.location, self.store.root)
            self._connected = True

    def plan(self, keep: Location | None = None) -> list[Plan]:
        """A plan for each job. With `keep`, their indexes stay in that folder for `publish`."""
        kept = [keep and keep / f"{job.table}.parquet" for job in self.jobs]
        if self.is_large:
            plans = self._plan_on_ray(kept)
        else:
            plans = [
                survey(self.store, job, file, self.limit, scan(job, self.pieces))
                for job, file in zip(self.jobs, kept, strict=True)
            ]
        # Two names for one prompt ask for the same replies.
        logs = [job.log for job in self.jobs]
        return [plan if logs.index(logs[n]) == n else Plan(plan.counts) for n, plan in enumerate(plans)]

    def publish(self, kept: Location) -> list[dict[str, Any]]:
        """Each job's counts."""
        logs = [self.store.replies(log) for log in dict.fromkeys(job.log for job in self.jobs)]
        store, each = self.store, runtime.in_tasks if self.is_large else map
        with Progress("Writing the table") if self.is_large else nullcontext():
            list(each(compact, logs))
            return list(each(lambda job: publish(store, job, kept / f"{job.table}.parquet"), self.jobs))

    def _plan_on_ray(self, kept: Sequence[Location | None]) -> list[Plan]:
        import ray

        self.connect()
        step = max(_SCAN_ROWS // max(piece.rows for piece in self.pieces), 1)
        groups = [self.pieces[start : start + step] for start in range(0, len(self.pieces), step)]
        scanning, surveying = ray.remote(scan), ray.remote(survey)
        plans = []
        with Progress("Finding what is missing", len(self.jobs) * (len(groups) + 1)) as bar:
            # One job at a time, so that only one index of the corpus exists at once. None reaches the driver.
            for job, file in zip(self.jobs, kept, strict=True):
                indexes = [scanning.remote(job, group) for group in groups]
                _wait(indexes, bar)
                plans += _gather([surveying.remote(self.store, job, file, self.limit, *indexes)], bar)
        return plans


def _wait(tasks: list[Any], bar: Progress) -> None:
    import ray

    while tasks:
        ready, tasks = ray.wait(tasks, num_returns=len(tasks), timeout=0.5, fetch_local=False)
        bar.advance(len(ready))


def _gather(tasks: list[Any], bar: Progress) -> list[Any]:
    import ray

    _wait(tasks, bar)
    try:
        return ray.get(tasks)
    except ray.exceptions.RayError as error:
        raise find_cause(error) or error from None
