"""Running a network on this machine: its device, its precision, and how much fits in one pass."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from patray.classify.encoder.network import Network
from patray.classify.encoder.packing import Indices, Layout, split_by_tokens
from patray.errors import PatrayError
from patray.evaluate.labels import Task

Result = TypeVar("Result")

# Tokens in one pass. A CPU is fastest on little, and a GPU on the paper's whole batch of 64 x 512.
_TOKENS = {"cpu": 2048, "cuda": 32768}
_FEWEST_TOKENS = 128


class Engine:
    def __init__(self, network: Network, task: Task, device: torch.device) -> None:
        self.network, self.task, self.device = network.to(device).eval(), task, device
        half = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self.dtype = torch.bfloat16 if half else torch.float32
        self.tokens_per_pass = _TOKENS[device.type]

    def parts(self, lengths: Indices) -> Iterator[Indices]:
        return split_by_tokens(lengths, self.tokens_per_pass)

    def within_memory(self, work: Callable[[], Result]) -> Result:
        """Do `work`, and start it again in passes half as large whenever the GPU's memory runs out."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                if self.tokens_per_pass <= _FEWEST_TOKENS:
                    raise PatrayError("one text is too much for the GPU's memory; lower max_tokens") from None
            self.tokens_per_pass //= 2
            torch.cuda.empty_cache()

    def lower(self, tokens: Tensor, layout: Layout, dropout: bool = False) -> Tensor:
        if not self.network.reusable:
            return tokens
        training = self.network.training
        if training != dropout:
            self.network.train(dropout)
        try:
            with self._precision():
                return self.network.lower(tokens, layout).to(self.dtype)
        finally:
            if training != dropout:
                self.network.train(training)

    def logits(self, state: Tensor, layout: Layout) -> Tensor:
        with self._precision():
            return self.network.upper(state, layout).float()

    @torch.no_grad()
    def scores(
        self, lengths: Indices, state: Callable[[Indices], tuple[Tensor, Layout]]
    ) -> NDArray[np.float32]:
        """Probabilities [texts, labels], in the order of `lengths`. `state` fetches some of those texts."""

        def score() -> NDArray[np.float32]:
            parts = list(self.parts(lengths))
            logits = torch.cat([self.logits(*state(part)) for part in parts])
            scores = logits.softmax(-1) if self.task == "subgroup" else logits.sigmoid()
            return scores.cpu().numpy()[np.argsort(np.concatenate(parts))]

        self.network.eval()
        return self.within_memory(score)

    def _precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)
