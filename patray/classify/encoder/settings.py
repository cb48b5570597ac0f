"""How an encoder is fine-tuned. The defaults are the paper's recipe."""

from typing import Literal

from pydantic import Field

from patray.settings import Settings

PAPER_ENCODER = "FacebookAI/roberta-base"

Reuse = Literal["auto", "gpu", "disk", "memory", "recompute", "off"]


class EncoderSettings(Settings):
    name: str = PAPER_ENCODER
    """A hub name, folder or URI."""
    epochs: int = Field(default=15, ge=1)
    batch_size: int = Field(default=64, ge=1)
    """Across all workers."""
    learning_rate: float = Field(default=5e-5, gt=0)
    head_learning_rate: float | None = Field(default=None, gt=0)
    max_tokens: int = Field(default=512, ge=4)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """Before the head. The encoder's own dropout stays as its configuration has it."""
    layers: int = Field(default=3, ge=0)
    """How many of the top layers train, with the pooler and the head."""
    prior_bias: bool = False
    """Start each label's bias at its frequency, which saves short runs an epoch or two."""
    keep: Literal["last", "best"] = "last"
    """The last epoch's weights, or those of the epoch that is best on validation."""
    reuse: Reuse = "auto"
    """Where the frozen layers' output is kept. With `off` they run at every step, with their dropout."""

    def essence(self) -> dict[str, object]:
        """What the weights depend on, the model's name aside."""
        return self.model_dump(exclude={"name"}) | {"reuse": self.reuse != "off"}
