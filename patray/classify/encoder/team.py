"""The workers of one fine-tuning. A team of one needs no process group."""

from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    neighbours: int = 1
    """How many workers, of this team or another, may share a machine's disk and memory."""
    gpu: bool = False

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if self.gpu else "cpu")

    def share(self, count: int) -> range:
        """This worker's own examples. It alone holds their activations, so none is stored twice."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add_up(self, values: Tensor) -> None:
        """Replace the values with their sum over the team."""
        if self.size > 1:
            distributed.all_reduce(values)

    def collect(self, value: Value) -> list[Value]:
        """Every worker's value, in rank order, for every worker."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values
