"""Running a grid on Ray Tune: one trial for each condition, which loops over its unfinished seeds."""

import os
from collections.abc import Mapping
from typing import Any

from ray import tune

from patray import runtime
from patray.artifacts import Location
from patray.classify.encoder.job import Job
from patray.classify.encoder.pipeline import MAX_FAILURES, Crew, last_line, run_on_train, watch, work_alone
from patray.experiment.baseline import Baseline
from patray.nodes import HEAD

_TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints to stdout whatever the verbosity.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


def run_trials(trials: Mapping[str, Job | Baseline], workers: int, logs: Location) -> dict[str, str]:
    """Finish every trial that can be finished. Returns the cause of each failure, by the trial's key."""
    # Conditions whose texts turn out the same share a folder, and must not both write to it.
    owners = {trial.folder: key for key, trial in trials.items() if trial.unfinished()}
    waiting = {key: trials[key] for key in owners.values()}
    if not waiting:
        return {}
    os.environ.update(_TUNE_ENVIRONMENT)
    crew = Crew.size(workers, max(sum(isinstance(trial, Job) for trial in waiting.values()), 1))
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(
        min(crew.at_once, len(waiting))
    )  # What the autoscaler sees.

    def resources(config: dict[str, Any]) -> dict[str, float]:
        if isinstance(waiting[config["condition"]], Baseline):
            return {"CPU": crew.cpus}
        if crew.workers == 1:
            return {"CPU": crew.cpus, "GPU": crew.gpus}
        # This trial only directs a Ray Train run. Holding a CPU could starve that run's own workers.
        return {HEAD: 0.001}

    # Baselines go last, so that a finished trial's process can pass to the next without starting again.
    order = sorted(waiting, key=lambda key: isinstance(waiting[key], Baseline))
    tuner = tune.Tuner(
        tune.with_resources(tune.with_parameters(_trial, trials=waiting, crew=crew), resources),
        param_space={"condition": tune.grid_search(order)},
        tune_config=tune.TuneConfig(
            max_concurrent_trials=crew.at_once,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            storage_path=logs.path,
            storage_filesystem=logs.fs,
            failure_config=tune.FailureConfig(max_failures=MAX_FAILURES),
            verbose=0,
        ),
    )
    runtime.connect()
    failures = {}
    for result in watch("Training", list(waiting.values()), tuner.fit):
        key = result.config["condition"]
        if waiting[key].unfinished():
            cause = (result.metrics or {}).get("error") or last_line(
                result.error or RuntimeError("interrupted")
            )
            failures[key] = cause
    return {key: failures[owners[t.folder]] for key, t in trials.items() if owners.get(t.folder) in failures}


def _trial(config: dict[str, Any], trials: Mapping[str, Job | Baseline], crew: Crew) -> None:
    trial = trials[config["condition"]]

    def report(seed: int) -> None:
        """Tune sees validation figures only: one report for each threshold."""
        result = trial.result(seed)
        for point in result["curve"] or [result["valid"]]:
            tune.report({"seed": seed, **point})

    seeds = trial.unfinished()
    try:
        if isinstance(trial, Job) and crew.workers == 1:
            # Starting Ray Train for a lone worker would cost more than many trials take on a GPU.
            work_alone(trial, crew, report)
            return
        if isinstance(trial, Job):
            run_on_train(trial, crew)
        else:
            trial.run()
        for seed in seeds:
            report(seed)
    except OSError:
        raise  # Storage may come back, so Tune tries again, as it does when a process or node is lost.
    except Exception as error:
        tune.report({"error": f"{type(error).__name__}: {last_line(error)}".removeprefix("PatrayError: ")})
