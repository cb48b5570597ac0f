"""Watching a run from the driver: showing its progress, and stopping it in good order."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any

from patray.errors import PatrayError, Stopped, find_cause
from patray.progress import say
from patray.summarize.blocks import Order
from patray.summarize.limiter import Limiter, Snapshot
from patray.summarize.service import Credentials
from patray.summarize.worker import Worker

Watcher = Callable[[Snapshot], None]
Runner = Callable[[Order, Credentials, Watcher], PatrayError | None]
"""Carries out an order, and returns why it stopped early, if it did."""

_POLL_S = 0.2


def supervise(
    work: Callable[[], None], call: Callable[..., Any], watch: Watcher, wait_for_end: bool = True
) -> PatrayError | None:
    """Run `work` in a thread, which Ctrl-C does not reach. `call` has the methods `halt` and `snapshot`."""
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
            call("halt", Stopped("interrupted; run the same command again to resume"))


def run_here(order: Order, credentials: Credentials, watch: Watcher) -> PatrayError | None:
    """One worker and its limiter in this process, for a job that ends sooner than Ray starts."""
    limiter = Limiter(order.settings, order.watch_failures)
    limiter.set_credentials(credentials)
    lock = threading.Lock()

    def call(method: str, *arguments: Any) -> Any:
        with lock:
            return getattr(limiter, method)(*arguments)

    async def call_soon(method: str, *arguments: Any) -> Any:
        return call(method, *arguments)

    async def work() -> None:
        worker = Worker(order.store, order.jobs, order.settings, order.run, call_soon)
        try:
            blocks = [block for part in order.readings for block in part.blocks(order.jobs[part.job], 256)]
            await asyncio.gather(*map(worker.summarize, blocks))
        finally:
            await worker.close()

    return supervise(lambda: asyncio.run(work()), call, watch)


def run_batches(order: Order, credentials: Credentials, watch: Watcher) -> PatrayError | None:
    from patray.summarize.backends.batch import Batcher

    batcher = Batcher(order, credentials)
    return supervise(
        lambda: asyncio.run(batcher.run()), lambda method, *given: getattr(batcher, method)(*given), watch
    )
