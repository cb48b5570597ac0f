"""What a sweep compares, and how."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from patray.classify.inputs import Input
from patray.evaluate.decisions import KEPT_SCORE
from patray.evaluate.labels import Scheme, Task
from patray.settings import Settings

# It becomes a file name and a LaTeX label.
TableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]


class TableSettings(Settings):
    """One comparison. Each input is run with each encoder; the first of each is the baseline."""

    title: str = ""
    task: Task = "subclass"
    scheme: Scheme | None = None
    inputs: tuple[str, ...] = Field(min_length=1)
    encoders: tuple[str, ...] = ()
    """By default, the recipe's one encoder."""
    labels_from: str = ""
    """Where to get this table's labels, said when the corpus lacks them."""

    @model_validator(mode="after")
    def _inputs_are_readable(self) -> Self:
        for spec in self.inputs:
            Input.of(spec)
        return self


class SweepSettings(Settings):
    seeds: tuple[Annotated[int, Field(ge=0)], ...] = Field(default=(0, 1, 2, 3, 4), min_length=1)
    workers: int = Field(default=1, ge=1)
    """For each trial."""
    at_least_one: bool = True
    """Give a patent its best label even when no score reaches the threshold. The paper does not."""
    threshold: float | None = Field(default=None, ge=KEPT_SCORE, le=1)
    """One fixed threshold, instead of each run's best on validation."""

    @model_validator(mode="after")
    def _seeds_differ(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is repeated, which would make differences look surer than they are")
        return self
