"""How many workers a backend gets and what each reserves. Some CPU always stays free for reading."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata

from patray.nodes import Capacity
from patray.summarize.settings import SummarizeSettings

READER_CPUS = 0.25
_SHAPES = {"openai": (256, 16), "vllm": (64, 8), "transformers": (32, 2)}


@dataclass(frozen=True)
class Pool:
    least: int
    first: int
    most: int
    cpus: float
    gpus: int
    threads: int
    """For Torch, in each worker."""
    block_rows: int
    depth: int
    """Blocks that a worker holds at once, so that it does not run dry between two."""


def size_pool(settings: SummarizeSettings, requests: int, offer: Capacity, live: Mapping[str, float]) -> Pool:
    """`offer` is what the cluster can grow to, and `live` the resources that it has now."""
    rows, depth = _SHAPES[str(settings.backend)]
    cores = max(node.cpus for node in offer.nodes)
    gpus, threads = 0, 1
    if settings.backend == "vllm" and (offer.gpus or not _vllm_runs_on_cpu()):
        gpus = settings.tensor_parallel
    elif settings.backend == "transformers":
        gpus = min(offer.gpus, 1)
    if gpus:
        # An engine takes minutes to load, so none is started for less than it can hold.
        most = settings.workers or max(min(offer.fits(gpus=gpus), requests // (rows * depth)), 1)
        least, first, cpus = 1, settings.workers or min(max(int(live.get("GPU", 0)) // gpus, 1), most), 0.5
    elif settings.is_local:
        least = first = most = settings.workers or 1
        threads = max(min(cores, offer.cpus // most), 1)
        cpus = min(cores, offer.cpus / most) / 2
    else:
        # One worker outruns OpenAI's highest tier; more only hold more connections.
        least = first = most = settings.workers or min(max(int(live.get("CPU", 0)) // 4, 1), 4)
        cpus = min(1, offer.cpus / most / 4)
    # Ray takes whole CPUs above one, and four decimals below.
    cpus = int(cpus) if cpus >= 1 else int(cpus * 10_000) / 10_000
    # A small job is cut finer, so that every worker gets some. Each block costs Ray several milliseconds.
    share = requests // (2 * first)
    rows = max(min(rows, share // depth), min(rows, 64))
    depth = max(min(depth, share // rows), min(depth, 4))
    return Pool(least, first, most, cpus, gpus, threads, rows, depth)


def _vllm_runs_on_cpu() -> bool:
    builds = metadata.packages_distributions().get("vllm", [])
    return any("cpu" in f"{name} {metadata.version(name)}" for name in builds)
