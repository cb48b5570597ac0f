"""Texts of different lengths laid end to end, so that no layer but attention ever sees padding."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int64]

# On a CPU, attention pads a text only to a neighbour this close in length. A GPU prefers one large call.
_SIMILAR_LENGTH = 0.85


def to_device(values: "NDArray[np.generic] | Tensor", device: torch.device) -> Tensor:
    """Copy without making the host wait for the GPU."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and not tensor.is_cuda:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def spans(starts: Indices, lengths: Indices) -> Indices:
    """The ranges [start, start + length), joined."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def split_by_tokens(lengths: Indices, budget: int) -> Iterator[Indices]:
    """Positions in `lengths`, longest first, in even parts of about `budget` tokens at most."""
    order = np.argsort(-lengths, kind="stable")
    ends = np.cumsum(lengths[order])
    if len(order):
        parts = -(-ends[-1] // budget)
        cuts = np.searchsorted(ends, ends[-1] * np.arange(1, parts) / parts, side="right")
        yield from (part for part in np.split(order, cuts) if len(part))


class Layout:
    """Where each text lies in a packed [tokens, ...] tensor. Texts come longest first."""

    def __init__(self, lengths: Indices, device: torch.device) -> None:
        self.lengths, self.device = lengths, device
        self.starts = np.cumsum(lengths) - lengths
        self.groups: list[slice] = []
        similar, first = _SIMILAR_LENGTH if device.type == "cpu" else 0, 0
        for text in range(1, len(lengths) + 1):
            if text == len(lengths) or lengths[text] < similar * lengths[first]:
                self.groups.append(slice(first, text))
                first = text
        self._shapes = [(len(lengths[group]), int(lengths[group.start])) for group in self.groups]
        self._widths = np.concatenate([np.full(*shape) for shape in self._shapes])
        self._is_padded = bool((self._widths != lengths).any())

    @cached_property
    def positions(self) -> Tensor:
        """Each token's place in its text."""
        return to_device(spans(np.zeros_like(self.lengths), self.lengths), self.device)

    @cached_property
    def firsts(self) -> Tensor:
        return to_device(self.starts, self.device)

    @cached_property
    def masks(self) -> list[Tensor]:
        """For each group, [texts, width]: True at real tokens."""
        return [
            to_device(np.arange(width) < self.lengths[group, None], self.device)
            for group, (_, width) in zip(self.groups, self._shapes, strict=True)
        ]

    def pad(self, packed: Tensor) -> list[Tensor]:
        """[tokens, ...] to a [texts, width, ...] for each group. Padding repeats a text's last token."""
        padded = packed.index_select(0, self._sources) if self._is_padded else packed
        parts = padded.split([texts * width for texts, width in self._shapes])
        return [part.unflatten(0, shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def pack(self, groups: list[Tensor]) -> Tensor:
        padded = torch.cat([group.flatten(0, 1) for group in groups])
        return padded.index_select(0, self._real) if self._is_padded else padded

    @cached_property
    def _sources(self) -> Tensor:
        lasts = np.repeat(self.starts + self.lengths - 1, self._widths)
        return to_device(np.minimum(spans(self.starts, self._widths), lasts), self.device)

    @cached_property
    def _real(self) -> Tensor:
        return to_device(spans(np.cumsum(self._widths) - self._widths, self.lengths), self.device)
