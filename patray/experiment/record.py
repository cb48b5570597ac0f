"""A run folder's account of its sweep, from which the report and the status are made.

RUN/sweep.json                     the design, the cohorts and the samples
RUN/trials/FINGERPRINT/seed-N/     each classifier's scores and result
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from patray.artifacts import Location, Place, read_manifest
from patray.classify.inputs import Input
from patray.errors import UsageError
from patray.experiment.baseline import LINEAR

RUN_FORMAT = 1
RECORD = "sweep.json"


@dataclass(frozen=True)
class Condition:
    """One input and classifier, with the results of the seeds that have finished."""

    key: str
    cohort: str
    input: Input
    classifier: str
    folder: Location
    seeds: list[int]
    error: str | None

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        files = [self.folder / f"seed-{seed}/result.json" for seed in self.seeds]
        return [file.read_json() for file in files if file.exists()]

    @property
    def is_linear(self) -> bool:
        return self.classifier == LINEAR

    def values(self, metric: str, split: str = "test") -> list[float]:
        return [result[split][metric] for result in self.results]

    @property
    def validation(self) -> float:
        """The figure by which conditions are chosen. Test scores never are."""
        return float(np.mean(self.values("micro_hF1", "valid")))


@dataclass(frozen=True)
class Record:
    folder: Location
    facts: Mapping[str, Any]
    conditions: Mapping[str, Condition]

    @staticmethod
    def open(place: Place) -> "Record":
        folder = Location.of(place)
        read_manifest(folder, "run", RUN_FORMAT)
        if not (folder / RECORD).exists():
            raise UsageError(f"{folder} has no sweep yet; make one with `patray run` or `patray sweep`")
        facts = (folder / RECORD).read_json()
        conditions = {
            key: Condition(
                key,
                stored["cohort"],
                Input.model_validate(stored["input"]),
                stored["classifier"],
                folder / "trials" / stored["folder"],
                stored["seeds"],
                facts["failures"].get(key),
            )
            for key, stored in facts["conditions"].items()
        }
        return Record(folder, facts, conditions)

    def finished(self, cohort: str) -> list[Condition]:
        """The cohort's conditions that have any result."""
        return [c for c in self.conditions.values() if c.cohort == cohort and c.results]

    def status(self) -> dict[str, Any]:
        """Trainings done, failed and left, each seed counting as one."""
        lacking = {key: len(c.seeds) - len(c.results) for key, c in self.conditions.items()}
        failed = {key: c.error for key, c in self.conditions.items() if c.error and lacking[key]}
        progress = {key: c.folder / "progress.json" for key, c in self.conditions.items() if lacking[key]}
        return {
            "done": sum(len(c.results) for c in self.conditions.values()),
            "failed": sum(lacking[key] for key in failed),
            "left": sum(count for key, count in lacking.items() if key not in failed),
            "seconds": round(sum(r["seconds"] for c in self.conditions.values() for r in c.results)),
            "reached": {
                k: file.read_json()["note"]
                for k, file in progress.items()
                if k not in failed and file.exists()
            },
            "failures": failed,
        }
