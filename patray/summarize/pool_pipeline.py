"""Ray Data streams the missing texts through a pool of workers, which share one limiter."""

import asyncio
import pickle
import threading
from collections.abc import AsyncIterator, Iterator
from importlib import import_module
from typing import Any

import pyarrow as pa

from patray import runtime
from patray.errors import PatrayError, Stopped
from patray.summarize.blocks import Order
from patray.summarize.limiter import Limiter
from patray.summarize.pool_size import READER_CPUS, Pool, size_pool
from patray.summarize.service import Credentials
from patray.summarize.supervise import Watcher, supervise
from patray.summarize.worker import GRACE_S, Worker


def run_on_ray(order: Order, credentials: Credentials, watch: Watcher) -> PatrayError | None:
    import ray.data
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    requests = sum(len(reading.rows) for reading in order.readings)
    pool = size_pool(order.settings, requests, runtime.capacity(), ray.cluster_resources())
    if pool.gpus:
        runtime.require(f"the {order.settings.backend} backend", pool.most, gpus=pool.gpus)
    # Beside the driver, it is lost only with the node that would end the run anyway.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor = ray.remote(Limiter).options(num_cpus=0, scheduling_strategy=here)
    limiter = actor.remote(order.settings, order.watch_failures)
    limiter.set_credentials.remote(credentials)
    dataset = _dataset(order, pool, limiter)
    over, ended = threading.Event(), threading.Event()

    def call(method: str, *arguments: Any) -> Any:
        return ray.get(getattr(limiter, method).remote(*arguments))

    def work() -> None:
        try:
            for _ in dataset.iter_internal_ref_bundles():
                if over.is_set():
                    break
        finally:
            ended.set()

    try:
        return supervise(work, call, watch, wait_for_end=False)
    except ray.exceptions.RayActorError:
        # With it went the count of what was spent, so going on could break the budget.
        ended.wait(GRACE_S + 2)
        return Stopped("the limiter's process died; replies are saved, so run the same command again")
    finally:
        over.set()
        ended.wait(5)
        ray.kill(limiter)


def _dataset(order: Order, pool: Pool, limiter: Any) -> Any:
    """Each row is a whole reading or block, so that Ray neither splits nor regroups them."""
    import ray.data

    jobs = order.jobs

    def read(batch: pa.Table) -> Iterator[pa.Table]:
        for reading in map(pickle.loads, batch["reading"].to_pylist()):
            for block in reading.blocks(jobs[reading.job], pool.block_rows):
                yield pa.table({"block": [pickle.dumps(block)]})

    items = [{"reading": pickle.dumps(reading)} for reading in order.readings]
    readings = ray.data.from_items(items, override_num_blocks=len(items))
    readings.context.target_max_block_size = 1  # Else one task would hold hours of requests.
    readings.context.max_consecutive_actor_init_deaths = 10  # A spot node can go while a worker starts.
    if not runtime.is_cluster() and not order.settings.is_local:
        # On one machine, workers that are still starting would make the others send late.
        readings.context.wait_for_min_actors_s = 600
    readers = ray.data.TaskPoolStrategy(size=pool.most // 8 + 1)
    blocks = readings.map_batches(
        read, batch_size=None, batch_format="pyarrow", compute=readers, num_cpus=READER_CPUS
    )
    workers = ray.data.ActorPoolStrategy(
        min_size=pool.least,
        initial_size=pool.first,
        max_size=pool.most,
        max_concurrent_calls_per_actor=pool.depth,
        max_tasks_in_flight_per_actor=pool.depth,
    )
    # Ray would give Torch one thread for each whole CPU that is reserved.
    threads = (
        {"runtime_env": {"env_vars": {"OMP_NUM_THREADS": str(pool.threads)}}} if pool.threads > 1 else {}
    )
    return blocks.map_batches(
        _PoolWorker,
        batch_size=None,
        batch_format="pyarrow",
        compute=workers,
        fn_constructor_args=((order.store, jobs, order.settings, order.run), limiter),
        num_cpus=pool.cpus,
        num_gpus=pool.gpus,
        **threads,
    )


class _PoolWorker:
    def __init__(self, arguments: tuple[Any, Any, Any, str], limiter: Any) -> None:
        async def call(method: str, *given: Any) -> Any:
            return await getattr(limiter, method).remote(*given)

        self._worker = Worker(*arguments, call)
        if arguments[2].backend == "openai":
            import_module("patray.summarize.backends.openai")  # It takes seconds, best spent before pacing.

    async def __call__(self, batch: pa.Table) -> AsyncIterator[pa.Table]:
        blocks = [pickle.loads(block) for block in batch["block"].to_pylist()]
        await asyncio.gather(*map(self._worker.summarize, blocks))
        yield pa.table({"blocks": [len(blocks)]})
