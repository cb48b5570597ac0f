"""Joining the user's Ray cluster, or starting a private one, and knowing what it can offer."""

import copy
import logging
import os
import secrets
import socket
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TypeVar
from unittest.mock import DEFAULT, patch

from patray.artifacts import Location
from patray.errors import PatrayError, UsageError, find_cause
from patray.nodes import HEAD, VARIABLE, Capacity, NodeType, autoscaler_node_types, named_node_types
from patray.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

LOCAL_ROWS = 20_000
_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
}
_LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "VLLM_HOST_IP": "127.0.0.1",
}


def connect() -> None:
    """Join the cluster that $RAY_ADDRESS names, else start a private Ray. Later calls do nothing.

    Ray's logs are shown only if $PATRAY_DEBUG is set.
    """
    debug = bool(os.environ.get("PATRAY_DEBUG"))
    os.environ.update(_QUIET, RAY_BACKEND_LOG_LEVEL="info" if debug else "fatal")
    import ray

    if not ray.is_initialized():
        # Even with `log_to_driver` off, Ray announces a lost node or worker on stdout.
        ray._private.worker._worker_logs_enabled = debug
        # At exit, a thread that outlives Ray would start another, with Ray's defaults and metadata queries.
        ray._private.auto_init_hook.enable_auto_connect = False
        options = {"log_to_driver": debug, "logging_level": logging.INFO if debug else logging.CRITICAL}
        with nullcontext() if debug else _silence():
            (_join if is_cluster() else _start_private)(options)
    if not debug:
        # On every call, since each of Ray's libraries resets its logger when it is first imported.
        for name in ("ray", "ray.data", "ray.train", "ray.tune"):
            logging.getLogger(name).setLevel(logging.CRITICAL)


@contextmanager
def _silence() -> Iterator[None]:
    """Ray's C++ core announces its log level on the process's own streams, where it would corrupt --json."""
    sys.stdout.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with Path(os.devnull).open("wb") as nowhere:
        for stream in saved:
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


def _join(options: dict[str, int]) -> None:
    import ray

    address = os.environ["RAY_ADDRESS"]
    host, _, port = address.rpartition("/")[2].rpartition(":")
    try:
        if port.isdigit():  # Ray itself would keep trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=20).close()
        ray.init(address=address, **options)
    except (OSError, ray.exceptions.AuthenticationError) as error:
        cause = str(error).splitlines()[0]
        raise PatrayError(f"cannot join the Ray cluster that RAY_ADDRESS names: {cause}") from None


def is_cluster() -> bool:
    """Whether the user has named a cluster, as `ray job submit` does."""
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local")


def _start_private(options: dict[str, int]) -> None:
    """Start a Ray that listens on loopback only, wants a token, and contacts nothing."""
    import ray
    from ray._private import node, ray_constants
    from ray.experimental.internal_kv import _internal_kv_put

    os.environ.update(_LOOPBACK, RAY_AUTH_TOKEN=os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32))
    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable when it was first imported.
    # Even with the dashboard and statistics off, the API server starts, only to ask three cloud metadata
    # services who its provider is. Should Ray rename the method, the patch fails before any query.
    # The autoscaler's monitor and the log's would cost a second or two, and have nothing to do.
    unused = ["start_api_server", "start_monitor"] + (
        [] if options["log_to_driver"] else ["start_log_monitor"]
    )
    with patch.multiple(node.Node, **dict.fromkeys(unused, DEFAULT)):
        ray.init(address="local", include_dashboard=False, **options)
    # Ray Train and Ray Data ask that server about actors and slow tasks, and wait 40 s for its address
    # to appear. An empty one makes them give up at once.
    _internal_kv_put(ray_constants.DASHBOARD_ADDRESS, "", namespace=ray_constants.KV_NAMESPACE_DASHBOARD)


def capacity() -> Capacity:
    """The live nodes, and those that can still arrive."""
    import ray

    connect()
    live = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return Capacity.of(live, _planned_nodes() if is_cluster() else [])


@cache
def _planned_nodes() -> list[NodeType]:
    import ray

    on_head = ray.remote(autoscaler_node_types).options(num_cpus=0, resources={HEAD: 0.001})
    return named_node_types() or ray.get(on_head.remote(ray.get_runtime_context().get_session_name()))


def require(what: str, workers: int = 1, cpus: float = 1, gpus: float = 0) -> None:
    """Refuse a request that Ray would leave pending for ever."""
    offer = capacity()
    if offer.fits(cpus, gpus) < workers:
        hint = (
            f", or name in {VARIABLE} those that can arrive" if is_cluster() and not _planned_nodes() else ""
        )
        raise UsageError(
            f"{what} needs {workers} worker(s) with {cpus:g} CPU and {gpus:g} GPU each, but "
            f"there is room for {offer.fits(cpus, gpus)} ({offer.cpus} CPU, {offer.gpus} GPU at most); "
            f"ask for less or add nodes{hint}"
        )


def map_pieces(
    work: Callable[[Item], Result], items: Sequence[Item], rows: Sequence[int], title: str, gpu: bool = False
) -> list[Result]:
    """Small results from each piece of a corpus, in order. A small corpus is not worth starting Ray for.

    With `gpu`, each task takes a GPU if the cluster has any.
    """
    results = []
    with Progress(title, sum(rows)) as bar:
        if is_large := sum(rows) > LOCAL_ROWS:
            require(title.lower())
        answers = in_tasks(work, items, gpu) if is_large else map(work, items)
        for answer, size in zip(answers, rows, strict=True):
            results.append(answer)
            bar.advance(size)
    return results


def in_tasks(work: Callable[[Item], Result], items: Sequence[Item], gpu: bool = False) -> Iterator[Result]:
    """Like `map`, with a Ray task for each item. After an error, those that have not started are dropped."""
    import ray

    shared = ray.put(work)
    task = ray.remote(_call).options(num_gpus=int(gpu and capacity().gpus > 0))
    answers = [task.remote(shared, item) for item in items]
    try:
        for answer in answers:
            yield copy.deepcopy(ray.get(answer))  # Ray's arrays are read-only views of its store.
    except ray.exceptions.RayError as error:
        for answer in answers:
            ray.cancel(answer)
        raise find_cause(error) or error from None


def _call(work: Callable[[Item], Result], item: Item) -> Result:
    return work(item)


def require_shared_storage(*locations: Location) -> None:
    """Check that every node sees these folders or files as the driver does.

    A local folder is tested with a fresh marker, since another machine may have its own of the same name.
    Where no worker is up yet, one is started for the test.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    connect()
    if not is_cluster():
        return
    require("the work")
    here = ray.get_runtime_context().get_node_id()
    nodes = [node for node in ray.nodes() if node["Alive"]]
    probe = ray.remote(_first_unseen)
    probes = [
        probe.options(
            num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
        )
        for node in nodes
        if node["NodeID"] != here
    ]
    if not any(node["Resources"].get("CPU") for node in nodes):
        probes.append(probe.options(num_cpus=1))
    if not probes:
        return
    targets, markers = list(locations), []
    try:
        for index, location in enumerate(locations):
            if location.is_local and location.is_dir() and os.access(location.path, os.W_OK):
                targets[index] = location / f".probe-{uuid.uuid4().hex}"
                markers.append(targets[index])
                targets[index].write_bytes(b"")
        targets = [target if target.exists() else target.parent for target in targets]
        answers = ray.get([task.remote(targets) for task in probes])
    finally:
        for marker in markers:
            marker.delete()
    for address, index in filter(None, answers):
        raise UsageError(
            f"node {address} cannot see {locations[index]}; use storage that all nodes share and may read, "
            "such as an s3:// URI or an NFS mount, or set PATRAY_STORAGE to one"
        )


def _first_unseen(targets: list[Location]) -> tuple[str, int] | None:
    import ray

    for index, target in enumerate(targets):
        try:
            seen = target.exists()
        except (OSError, PatrayError):
            seen = False
        if not seen:
            return ray.util.get_node_ip_address(), index
    return None
