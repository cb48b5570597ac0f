"""What `train` builds, and what `predict` shows."""

from typing import Literal, Self

from pydantic import Field, model_validator

from patray.classify.encoder.settings import EncoderSettings
from patray.evaluate.labels import Scheme, Task
from patray.settings import Settings
from patray.taxonomy.hierarchy import Level

Method = Literal["best", "encoder", "linear"]

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MOST_RANKS = 25


class TrainSettings(Settings):
    method: Method = "best"
    task: Task = "subclass"
    scheme: Scheme | None = None
    """With none, the one that labels more patents."""
    inputs: tuple[str, ...] = ()
    """With none, the abstract for `encoder`, and every field and summary otherwise."""
    summary_model: str | None = None
    """Whose summaries to read, where the folder holds several models'."""
    embedder: str | None = None
    """The sentence embedding model of `best`: a hub name, folder or URI."""
    encoder: EncoderSettings | None = None
    """With none, `encoder` follows the paper, and `best` fine-tunes only where there is a GPU."""
    fine_tune: bool = True
    """False keeps `best` from fine-tuning even on a GPU."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    workers: int | None = Field(default=None, ge=1)
    """For fine-tuning."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.encoder and self.method == "linear":
            raise ValueError("the linear method fine-tunes nothing; leave out --encoder and its options")
        if not self.fine_tune and (self.encoder or self.method == "encoder"):
            raise ValueError("--no-fine-tune contradicts the encoder method and its options")
        if self.embedder and self.method != "best":
            raise ValueError("only the method 'best' uses --embedder")
        if self.method == "encoder" and len(self.inputs) > 1:
            raise ValueError("an encoder reads one --input; join fields with +, as in title+abstract")
        return self


class PredictSettings(Settings):
    top: int = Field(default=5, ge=1, le=MOST_RANKS)
    """How many symbols to rank, whatever the threshold."""
    level: Level | None = None
    """With none, the level that the model was trained at."""
    similar: int = Field(default=3, ge=0, le=MOST_RANKS)
    """How many training patents to show as evidence."""
    field: str | None = None
    """Which field a pasted text is. With none, its length decides."""
