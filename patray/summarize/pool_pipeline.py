"""Running workers: as a Ray Data actor pool around one limiter, or in this process for a small job."""

import asyncio
import pickle
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import pyarrow as pa

from patray import runtime
from patray.errors import PatrayError, Stopped, find_cause
from patray.progress import say
from patray.summarize.blocks import Reading
from patray.summarize.jobs import Job
from patray.summarize.limiter import Limiter, Snapshot
from patray.summarize.service import Credentials
from patray.summarize.settings import SummarizeSettings
from patray.summarize.store import Store
from patray.summarize.worker import GRACE_S, Worker

INTERRUPTED = "interrupted, with all replies saved; run the same command again to resume"
_POLL_S = 0.2
_SHAPES = {"openai": (256, 16), "vllm": (64, 8), "transformers": (32, 2)}
"""Rows in a block, and blocks that a worker holds at once so that it never runs dry between two."""


@dataclass(frozen=True)
class Order:
    """All that a pool needs to know, apart from the key."""

    store: Store
    jobs: Sequence[Job]
    run: str
    readings: Sequence[Reading]
    watch_failures: bool

    @property
    def settings(self) -> SummarizeSettings:
        return self.jobs[0].settings


Watcher = Callable[[Snapshot], None]


def run_here(order: Order, credentials: Credentials, watch: Watcher) -> PatrayError | None:
    """Returns why it stopped early, if it did."""
    limiter = Limiter(order.settings, order.watch_failures)
    limiter.set_credentials(credentials)
    lock = threading.Lock()

    def call(method: str, *arguments: Any) -> Any:
        with lock:
            return getattr(limiter, method)(*arguments)

    async def call_soon(method: str, *arguments: Any) -> Any:
        return call(method, *arguments)

    async def work() -> None:
        worker = Worker(order.store, order.jobs, order.run, call_soon)
        try:
            blocks = [block for part in order.readings for block in part.blocks(order.jobs[part.job], 256)]
            await asyncio.gather(*map(worker.summarize, blocks))
        finally:
            await worker.close()

    return supervise(in_own_loop(work), call, watch)


def in_own_loop(work: Callable[[], Coroutine[Any, Any, None]]) -> Callable[[], None]:
    return lambda: asyncio.run(work())


def supervise(
    work: Callable[[], None], call: Callable[..., Any], watch: Watcher, wait_for_end: bool = True
) -> PatrayError | None:
    """Run `work` in a thread, so that Ctrl-C here can stop it in good order. Returns why it stopped."""
    errors: list[Exception] = []
    ended = threading.Event()

    def guarded() -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)
        finally:
            ended.set()

    threading.Thread(target=guarded, daemon=True).start()
    interrupted = False
    while True:
        try:
            over = ended.wait(_POLL_S)
            if errors:
                lines = str(errors[0]).strip().splitlines() or [repr(errors[0])]
                call("halt", find_cause(errors[0]) or PatrayError(f"summarizing failed: {lines[-1]}"))
            snapshot = call("snapshot")
            watch(snapshot)
            if (over and not errors) or (snapshot.stop and not snapshot.busy and (over or not wait_for_end)):
                return snapshot.stop
            if over:
                time.sleep(_POLL_S)
        except KeyboardInterrupt:
            if interrupted:
                raise
            interrupted = True
            say("Stopping: saving the replies that are on their way")
            call("halt", Stopped(INTERRUPTED))


def run_on_ray(order: Order, credentials: Credentials, watch: Watcher) -> PatrayError | None:
    """Returns why it stopped early, if it did."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # Beside the driver, it is lost only with the node that would end the run anyway.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor = ray.remote(Limiter).options(num_cpus=0, scheduling_strategy=here)
    dataset_for = _dataset(order)
    limiter = actor.remote(order.settings, order.watch_failures)
    limiter.set_credentials.remote(credentials)
    over, ended = threading.Event(), threading.Event()

    def call(method: str, *arguments: Any) -> Any:
        return ray.get(getattr(limiter, method).remote(*arguments))

    def work() -> None:
        try:
            for _ in dataset_for(limiter).iter_internal_ref_bundles():
                if over.is_set():
                    break
        finally:
            ended.set()

    try:
        return supervise(work, call, watch, wait_for_end=False)
    except ray.exceptions.RayActorError:
        # With it went the count of what was spent, so going on could break the budget.
        ended.wait(GRACE_S + 2)
        return Stopped(
            "the limiter's process died, and replies are saved; run the same command again to resume"
        )
    finally:
        over.set()
        ended.wait(5)
        with suppress(Exception):
            ray.kill(limiter)


def _dataset(order: Order) -> Callable[[Any], Any]:
    import ray

    settings = order.settings
    pool, resources = _size_pool(settings)
    rows, depth = _SHAPES[str(settings.backend)]
    total = sum(len(reading.rows) for reading in order.readings)
    size = max(min(rows, total // (2 * depth * pool["initial_size"])), min(rows, 16))
    store, jobs, run = order.store, order.jobs, order.run

    def read(batch: pa.Table) -> Iterator[pa.Table]:
        for reading in map(pickle.loads, batch["reading"].to_pylist()):
            for block in reading.blocks(jobs[reading.job], size):
                yield pa.table({"block": [pickle.dumps(block)]})

    def build(limiter: Any) -> Any:
        items = [{"reading": pickle.dumps(reading)} for reading in order.readings]
        dataset = ray.data.from_items(items, override_num_blocks=len(items))
        # Ray would join our blocks into large ones, and a worker's task would then last for hours.
        dataset.context.target_max_block_size = 1
        dataset.context.max_consecutive_actor_init_deaths = 10
        dataset.context.execution_options.preserve_order = False
        strategy = ray.data.ActorPoolStrategy(
            **pool, max_concurrent_calls_per_actor=depth, max_tasks_in_flight_per_actor=depth
        )
        return dataset.map_batches(
            read, batch_size=None, batch_format="pyarrow", num_cpus=_READER_CPUS
        ).map_batches(
            _PoolWorker,
            batch_size=None,
            batch_format="pyarrow",
            compute=strategy,
            fn_constructor_args=(store, jobs, run, limiter),
            **resources,
        )

    return build


_READER_CPUS = 0.5


def _size_pool(settings: SummarizeSettings) -> tuple[dict[str, int], dict[str, float]]:
    """The pool's least, first and largest size, and what each worker reserves. Reading keeps some CPU."""
    offer = runtime.capacity()
    runtime.require("summarizing")
    if settings.is_local and (offer.gpus or (settings.backend == "vllm" and not runs_on_cpu())):
        gpus = settings.tensor_parallel if settings.backend == "vllm" else 1
        runtime.require(f"the {settings.backend} backend", settings.workers or 1, gpus=gpus)
        most = settings.workers or offer.fits(gpus=gpus)
        first = settings.workers or max(int(_live("GPU")) // gpus, 1)
        return {"min_size": 1, "initial_size": min(first, most), "max_size": most}, {
            "num_cpus": 0.25,
            "num_gpus": gpus,
        }
    if settings.is_local:
        workers = settings.workers or 1
        cores = max(node.cpus for node in offer.nodes)
        cpus = min(cores, offer.cpus / workers) / 2
    else:
        # One worker outruns OpenAI's highest tier; more only hold more connections.
        workers = settings.workers or min(max(int(_live("CPU")) // 4, 1), 4)
        cpus = min(1, offer.cpus / workers / 4)
    sizes = dict.fromkeys(("min_size", "initial_size", "max_size"), workers)
    resources: dict[str, Any] = {"num_cpus": int(cpus) if cpus >= 1 else max(round(cpus, 3) - 0.001, 0.001)}
    if settings.is_local:
        # Ray would give Torch as many threads as whole CPUs are reserved, and leave the rest idle.
        resources["runtime_env"] = {"env_vars": {"OMP_NUM_THREADS": str(max(int(2 * cpus), 1))}}
    return sizes, resources


def _live(resource: str) -> float:
    import ray

    return ray.cluster_resources().get(resource, 0)


def runs_on_cpu() -> bool:
    """Whether the installed vLLM is a CPU build."""
    builds = metadata.packages_distributions().get("vllm", [])
    return any("cpu" in f"{name} {metadata.version(name)}" for name in builds)


class _PoolWorker:
    def __init__(self, store: Store, jobs: Sequence[Job], run: str, limiter: Any) -> None:
        async def call(method: str, *arguments: Any) -> Any:
            return await getattr(limiter, method).remote(*arguments)

        self._worker = Worker(store, jobs, run, call)

    async def __call__(self, batch: pa.Table) -> AsyncIterator[pa.Table]:
        blocks = [pickle.loads(block) for block in batch["block"].to_pylist()]
        await asyncio.gather(*map(self._worker.summarize, blocks))
        yield pa.table({"blocks": [len(blocks)]})
