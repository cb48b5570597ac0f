"""A fine-tuning job and the folder that it fills. Drivers plan with it, and need no Torch to.

FOLDER/progress.json                   while it runs
FOLDER/seed-N/checkpoint.safetensors   the last finished epoch; removed at the end
FOLDER/seed-N/weights.safetensors      the trained layers, if they are to be kept
FOLDER/seed-N/valid.parquet, test.parquet, result.json, events.out.tfevents.*
"""

from dataclasses import dataclass
from typing import Any

from patray.artifacts import Location, fingerprint
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.examples import Examples
from patray.classify.inputs import Input
from patray.evaluate.assess import Judge
from patray.hub import model_identity, portable_name


@dataclass(frozen=True)
class Job:
    """One input and one encoder, trained with several seeds on the same frozen activations."""

    examples: Examples
    input: Input
    settings: EncoderSettings
    judge: Judge
    seeds: tuple[int, ...]
    folder: Location
    keep_weights: tuple[int, ...]
    """The seeds whose trained layers are saved."""

    @staticmethod
    def plan(
        examples: Examples,
        input: Input,
        settings: EncoderSettings,
        seeds: tuple[int, ...],
        parent: Location,
        judge: Judge | None = None,
    ) -> "Job":
        """A job whose folder, below `parent`, is named for all that its results depend on."""
        judge = judge or Judge(examples.task, examples.frequencies)
        rules = (judge.at_least_one, judge.threshold)
        key = fingerprint(
            examples.fingerprint(input), model_identity(settings.name), settings.essence(), rules
        )
        settings = settings.replace(name=portable_name(settings.name))
        return Job(examples, input, settings, judge, seeds, parent / key, seeds[:1])

    def run_folder(self, seed: int) -> Location:
        return self.folder / f"seed-{seed}"

    def weights(self, seed: int) -> Location:
        return self.run_folder(seed) / "weights.safetensors"

    def result(self, seed: int) -> dict[str, Any]:
        return (self.run_folder(seed) / "result.json").read_json()

    def unfinished(self) -> list[int]:
        return [seed for seed in self.seeds if not (self.run_folder(seed) / "result.json").exists()]

    def progress(self) -> tuple[float, str]:
        """The share that is done of what the present attempt set out to do, and what it is doing."""
        try:
            state = (self.folder / "progress.json").read_json()
        except FileNotFoundError:
            return 0.0, ""
        return state["done"], state["note"]
