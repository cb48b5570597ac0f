"""Fine-tuning on Ray Train."""

import os
import socket
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import ray
import ray.train
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from patray import runtime
from patray.classify.encoder.job import Job
from patray.classify.trial import Trial
from patray.errors import PatrayError, find_cause
from patray.progress import Progress

Result = TypeVar("Result")

MAX_FAILURES = 5
# Beyond this, another thread helps a CPU fine-tuning less than it would help another trial.
_MOST_THREADS = 16


@dataclass(frozen=True)
class Crew:
    """The workers of one job, sized from what the cluster has or can grow to."""

    workers: int
    cpus: int
    gpus: int
    neighbours: int
    """How many such workers fit on one node."""

    @staticmethod
    def size(workers: int | None = None, jobs: int = 1) -> "Crew":
        """One worker by default, with a GPU if there is any. `jobs` is how many are waiting to run."""
        workers, offer = workers or 1, runtime.capacity()
        nodes = [node for node in offer.nodes if (node.gpus if offer.gpus else node.cpus)]
        if offer.gpus:
            cpus = max(min(min(node.cpus // node.gpus for node in nodes), 4), 1)
        else:
            largest = max((node.cpus for node in nodes), default=1)
            cpus = max(min(offer.cpus // (workers * jobs), largest, _MOST_THREADS), 1)
            while cpus > 1 and offer.fits(cpus) < workers:
                cpus -= 1
        gpus = min(offer.gpus, 1)
        runtime.require("training", workers, cpus, gpus)
        together = max(node.gpus or node.cpus // cpus for node in nodes)
        return Crew(workers, cpus, gpus, min(together, workers * jobs))

    @property
    def at_once(self) -> int:
        """How many jobs can run side by side."""
        return runtime.capacity().fits(self.cpus, self.gpus) // self.workers


def train_encoder(job: Job, workers: int | None = None) -> None:
    """Finish a job, with a progress bar. Afterwards `job.result(seed)` has each seed's figures."""
    if job.unfinished():
        crew = Crew.size(workers)
        watch("Fine-tuning", [job], lambda: run_on_train(job, crew))


def run_on_train(job: Job, crew: Crew) -> None:
    """One Ray Train run over the job's unfinished seeds. Workers that die are replaced and resume."""
    scratch = job.folder / f"_ray-{uuid.uuid4().hex[:8]}"
    trainer = DataParallelTrainer(
        _work,
        train_loop_config={"job": job, "crew": crew},
        scaling_config=ray.train.ScalingConfig(
            num_workers=crew.workers,
            use_gpu=bool(crew.gpus),
            resources_per_worker={"CPU": crew.cpus, **({"GPU": crew.gpus} if crew.gpus else {})},
        ),
        run_config=ray.train.RunConfig(
            name=scratch.name,
            storage_path=job.folder.path,
            storage_filesystem=job.folder.fs,
            failure_config=ray.train.FailureConfig(max_failures=MAX_FAILURES),
        ),
    )
    error = job.folder / "error.json"
    error.delete()
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as failure:
        raise find_cause(failure) or PatrayError(f"training failed: {last_line(failure)}") from failure
    finally:
        scratch.delete()
    if error.exists():
        raise PatrayError(error.read_json())


def work_alone(job: Job, crew: Crew, finished: Callable[[int], None]) -> None:
    """Be the job's only worker, in a process that already holds the resources."""
    from patray.classify.encoder.team import Team

    _fine_tune(job, crew, Team(0, 1, crew.neighbours, bool(crew.gpus)), finished)


def watch(title: str, jobs: Sequence[Trial], work: Callable[[], Result]) -> Result:
    """Show the jobs' progress while `work` runs.

    It runs in a thread, which also keeps Ctrl-C ours: Ray's own handlers would exit as if all were well.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    for job in jobs:
        (job.folder / "progress.json").delete()
    seeds = [len(job.unfinished()) for job in jobs]
    shares = [0.0] * len(jobs)
    threading.Thread(target=run, daemon=True).start()
    with Progress(title, sum(seeds)) as bar:
        while not wait([outcome], timeout=1).done:
            note = "" if any(shares) else "waiting for workers"
            for index, job in enumerate(jobs):
                if shares[index] < 1:
                    done, doing = job.progress()
                    shares[index] = max(done, shares[index]) if doing or job.unfinished() else 1
                    note = f"{job.input.name}, {doing}" if doing else note
            bar.update(sum(share * count for share, count in zip(shares, seeds, strict=True)), note)
        bar.note = ""
        return outcome.result()


def last_line(error: BaseException) -> str:
    """Ray's errors hold whole tracebacks, with the cause at the end."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()


def _work(config: dict[str, Any]) -> None:
    from patray.classify.encoder.team import Team

    job, crew, context = config["job"], config["crew"], ray.train.get_context()
    team = Team(context.get_world_rank(), context.get_world_size(), crew.neighbours, bool(crew.gpus))
    if team.size > 1:
        _join_group(team.rank, team.size, team.gpu)
    try:
        _fine_tune(job, crew, team, lambda seed: None)
    except PatrayError as error:
        if team.size > 1:  # The others may be waiting for this one; only a failure frees them.
            raise
        # Trying again would not help, and Ray Train retries every exception.
        (job.folder / "error.json").write_json(str(error))


def _fine_tune(job: Job, crew: Crew, team: Any, finished: Callable[[int], None]) -> None:
    import torch

    from patray.classify.encoder.tuning import fine_tune

    torch.set_num_threads(crew.cpus)
    os.environ["RAYON_NUM_THREADS"] = str(crew.cpus)
    fine_tune(job, team, finished)


def _join_group(rank: int, size: int, gpu: bool) -> None:
    """Torch's usual rendezvous listens on every interface. This one listens only where Ray does."""
    import torch

    distributed: Any = torch.distributed  # It does not export TCPStore's type.

    timeout, listener, address = timedelta(hours=6), None, None
    if rank == 0:
        host = ray.util.get_node_ip_address()
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        address = listener.getsockname()[:2]
    host, port = broadcast_from_rank_zero(address)
    descriptor = listener.detach() if listener else None
    store = distributed.TCPStore(host, port, size, rank == 0, timeout, master_listen_fd=descriptor)
    distributed.init_process_group(
        "nccl" if gpu else "gloo", store=store, rank=rank, world_size=size, timeout=timeout
    )
