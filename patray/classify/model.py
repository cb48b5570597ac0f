"""A model folder. It is JSON, Parquet and safetensors, works anywhere offline, and names no service.

_patray.json               the `Card`
vocabulary.safetensors     hashed words and their weights
evidence.safetensors       the index of similar patents, whose ids, titles and labels are in patents.parquet
SCORER.safetensors         linear, meaning and context, where the card lists them
embedder/, encoder/        Hugging Face folders
"""

from dataclasses import fields
from typing import Any, Literal, TypeVar

from pydantic import Field

from patray import __version__
from patray.artifacts import Location, read_manifest, write_manifest
from patray.classify.arrays import load_arrays, save_arrays
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.fusion import Fusion
from patray.classify.inputs import Part, fields_of
from patray.classify.settings import Method
from patray.classify.views import View
from patray.errors import UsageError
from patray.evaluate.labels import Scheme, Task
from patray.settings import Settings
from patray.taxonomy.hierarchy import Level

KIND, FORMAT = "model", 1
PATENTS = "patents.parquet"

Arrays = TypeVar("Arrays")
ScorerName = Literal["linear", "meaning", "context", "encoder"]


class Profile(Settings):
    """What validation patents taught when they were shown with only these views."""

    views: tuple[str, ...]
    fusion: Fusion | None = None
    """None for a lone encoder, whose own scores rank and decide as in the paper."""
    calibration: dict[Level, list[float]]
    threshold: float | None = None
    high_rarity: tuple[float, float]
    """Hardly any validation patent had rarer words, by either of the two measures."""
    low_familiarity: float
    """Hardly any had a smaller share of known words."""
    valid: dict[str, float]


class Card(Settings):
    method: Method
    task: Task
    scheme: Scheme
    frequencies: dict[str, int]
    """Training patents per label, in the order of every scorer's columns."""
    views: tuple[View, ...]
    scorers: tuple[ScorerName, ...]
    profiles: tuple[Profile, ...] = ()
    """The first is for patents with every view."""
    embedder: str | None = None
    encoder: EncoderSettings | None = None
    encoder_labels: tuple[str, ...] = ()
    """The encoder's own columns, where it trained on fewer patents than the other scorers."""
    prompts: dict[str, str] = Field(default_factory=dict)
    """The text of each prompt that a view's summaries were made with."""
    titles: dict[str, str] = Field(default_factory=dict)
    description: Literal["whole", "detailed"] = "whole"
    """How much of each description the corpus held."""
    language: str = "en"
    invented: bool = False
    """It learned from the demo's patents."""
    patents: dict[str, int]
    """In the training and validation splits."""
    coverage: dict[str, int] = Field(default_factory=dict)
    """How many training patents had each view."""
    seed: int = 0
    fingerprint: str = ""
    version: str = __version__

    @staticmethod
    def read(folder: Location) -> "Card":
        manifest = read_manifest(folder, KIND, FORMAT)
        if "card" not in manifest:
            raise UsageError(f"the model {folder} is unfinished; run the same `patray train` again")
        return Card.parse(manifest["card"], str(folder))

    def write(self, folder: Location) -> None:
        write_manifest(folder, KIND, FORMAT, card=self.model_dump(mode="json"))

    @property
    def labels(self) -> list[str]:
        return list(self.frequencies)

    @property
    def fields(self) -> list[str]:
        return fields_of([view.input for view in self.views])

    @property
    def summarized(self) -> list[Part]:
        return list(dict.fromkeys(part for view in self.views for part in view.input.summarized))

    @property
    def is_neural(self) -> bool:
        return self.scorers != ("linear",)


def save_part(folder: Location, name: str, part: Any) -> None:
    """Store a dataclass whose fields are arrays."""
    arrays = {field.name: getattr(part, field.name) for field in fields(part)}
    save_arrays(folder / f"{name}.safetensors", {key: a for key, a in arrays.items() if a is not None})


def load_part(folder: Location, name: str, kind: type[Arrays]) -> Arrays:
    return kind(**load_arrays(folder / f"{name}.safetensors"))
