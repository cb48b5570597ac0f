"""The training steps of one seed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from patray.classify.encoder.features import Features
from patray.classify.encoder.packing import Indices, to_device
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.encoder.team import Team


class Learner:
    """Adam on uniformly random batches. Any number of workers computes the same steps.

    Every worker draws the same batch and works on the members that it owns; the gradients are summed.
    """

    def __init__(self, train: Features, total: int, settings: EncoderSettings, team: Team) -> None:
        """`train` is this worker's share of `total` examples."""
        self.train, self.total, self.settings, self.team = train, total, settings, team
        self.engine = train.engine
        self.weights = self.engine.network.trainable()
        self._pretrained = {name: weight.detach().clone() for name, weight in self.weights.items()}
        # One buffer makes one message a step, and gives a worker that owns none of a batch zeros to send.
        sizes = [weight.numel() for weight in self.weights.values()]
        self._gradients = torch.zeros(sum(sizes), device=self.engine.device)
        for weight, gradient in zip(self.weights.values(), self._gradients.split(sizes), strict=True):
            weight.grad = gradient.view_as(weight)

    @torch.no_grad()
    def start(self, seed: int, frequencies: Sequence[int]) -> None:
        """Return to the pretrained weights, with this seed's head and a new optimizer."""
        self.seed, network = seed, self.engine.network
        self.load(self._pretrained)
        torch.manual_seed(seed)
        network.draw_new_weights()
        if self.settings.prior_bias:
            share = torch.tensor(frequencies) / (self.total + 1)
            network.head.bias.copy_(share.log() if self.engine.task == "subgroup" else share.logit())
        body = [weight for name, weight in self.weights.items() if not name.startswith("head.")]
        rate = self.settings.learning_rate
        groups: list[dict[str, Any]] = [
            {"params": body},
            {"params": list(network.head.parameters()), "lr": self.settings.head_learning_rate or rate},
        ]
        self._optimizer = torch.optim.Adam(groups, rate, fused=True)

    def epoch(self, epoch: int, advance: Callable[[int], None]) -> float:
        """One pass, counted from 0; returns the mean loss. `advance` is told of this worker's tokens done.

        All randomness follows from the seed and the epoch, so a resumed run repeats an unbroken one.
        """
        order = np.random.default_rng([self.seed, epoch]).permutation(self.total)
        torch.manual_seed(int(np.random.default_rng([self.seed, epoch, self.team.rank + 1]).integers(2**62)))
        share, loss = self.team.share(self.total), torch.zeros((), device=self.engine.device)
        self.engine.network.train()
        for start in range(0, self.total, self.settings.batch_size):
            batch = order[start : start + self.settings.batch_size]
            rows = batch[(batch >= share.start) & (batch < share.stop)] - share.start
            loss += self.engine.within_memory(lambda: self._backward(rows, len(batch)))  # noqa: B023
            self.team.add_up(self._gradients)
            self._optimizer.step()
            advance(int(self.train.lengths[rows].sum()))
        self.team.add_up(loss)
        return loss.item() / self.total

    def _backward(self, rows: Indices, batch_size: int) -> Tensor:
        """Set the gradients to these rows' part of the batch's; returns the sum of their losses."""
        self._gradients.zero_()
        total = torch.zeros((), device=self.engine.device)
        for part in self.engine.parts(self.train.lengths[rows]):
            logits = self.engine.logits(*self.train.state(rows[part], dropout=self.settings.reuse == "off"))
            targets = to_device(self.train.targets[rows[part]].toarray().astype(np.float32), logits.device)
            if self.engine.task == "subgroup":
                loss = functional.cross_entropy(logits, targets, reduction="sum")
            else:
                loss = functional.binary_cross_entropy_with_logits(logits, targets) * len(part)
            (loss / batch_size).backward()
            total += loss.detach()
        return total

    def snapshot(self, optimizer: bool = False) -> dict[str, Tensor]:
        """A copy, on the host, of the trainable weights and optionally Adam's state."""
        tensors: dict[str, Tensor] = dict(self.weights)
        for name, weight in self.weights.items() if optimizer else ():
            tensors |= {f"adam/{key}/{name}": value for key, value in self._optimizer.state[weight].items()}
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}

    @torch.no_grad()
    def load(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore a snapshot."""
        for name, weight in self.weights.items():
            weight.copy_(tensors[name])
        for path, value in tensors.items():
            if path.startswith("adam/"):
                _, key, name = path.split("/")
                self._optimizer.state[self.weights[name]][key] = value.to(self.engine.device, copy=True)
