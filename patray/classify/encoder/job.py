"""A fine-tuning job and the folder that it fills. Drivers plan with it, and need no Torch to.

FOLDER/progress.json                   while it runs
FOLDER/seed-N/checkpoint.safetensors   the last finished epoch; removed at the end
FOLDER/seed-N/weights.safetensors      the trained layers, for the first seed
FOLDER/seed-N/valid.parquet, test.parquet, result.json, events.out.tfevents.*
"""

from dataclasses import dataclass

from patray.artifacts import Location, fingerprint
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.examples import Examples
from patray.classify.inputs import Input
from patray.classify.trial import Trial
from patray.evaluate.assess import Judge
from patray.hub import model_identity, portable_name


@dataclass(frozen=True)
class Job(Trial):
    """One input and one encoder, trained with several seeds on the same frozen activations."""

    settings: EncoderSettings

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
        return Job(examples, input, judge, seeds, parent / key, settings)

    def weights(self, seed: int) -> Location:
        """The trained layers. They are kept for the first seed alone, since a grid's would fill a disk."""
        return self.run_folder(seed) / "weights.safetensors"
