"""Where one worker keeps its patents' tokens and frozen activations between steps."""

import os
import shutil
import tempfile
from typing import Protocol

import numpy as np
import psutil
import torch
from torch import Tensor

from patray.classify.encoder.packing import Indices, spans, to_device
from patray.classify.encoder.settings import Reuse

# The rest is for the weights, the optimizer, a step's own activations, and other programs.
_SHARE_OF_FREE_SPACE = 0.6


class Shelf(Protocol):
    """Rows of one width and type, written and read in runs."""

    def write(self, start: int, rows: Tensor) -> None: ...

    def read(self, starts: Indices, lengths: Indices) -> Tensor: ...


class TensorShelf:
    """In GPU or host memory."""

    def __init__(self, rows: int, width: int, dtype: torch.dtype, device: torch.device) -> None:
        self._rows = torch.empty((rows, width), dtype=dtype, device=device)

    def write(self, start: int, rows: Tensor) -> None:
        self._rows[start : start + len(rows)] = rows

    def read(self, starts: Indices, lengths: Indices) -> Tensor:
        return self._rows.index_select(0, to_device(spans(starts, lengths), self._rows.device))


class DiskShelf:
    """In a nameless temporary file, which even kill -9 cannot leave behind.

    The system's page cache serves it from memory while there is room, and gives that memory up on demand.
    """

    def __init__(self, width: int, dtype: torch.dtype) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the shelf)
        self._width, self._dtype, self._row_bytes = width, dtype, width * dtype.itemsize

    def write(self, start: int, rows: Tensor) -> None:
        self._file.seek(start * self._row_bytes)
        self._file.write(rows.to("cpu", self._dtype).contiguous().view(torch.uint8).numpy().data)
        self._file.flush()

    def read(self, starts: Indices, lengths: Indices) -> Tensor:
        rows = torch.empty((int(lengths.sum()), self._width), dtype=self._dtype)
        parts = np.split(rows.view(torch.uint8).numpy(), np.cumsum(lengths)[:-1])
        for start, part in zip(starts.tolist(), parts, strict=True):
            os.preadv(self._file.fileno(), [part.data], start * self._row_bytes)
        return rows


def choose_place(size: int, device: torch.device, neighbours: int) -> Reuse:
    """The best place with room for `size` bytes, when `neighbours` workers may share this machine."""
    free: dict[Reuse, float] = {
        "gpu": torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0,
        "disk": shutil.disk_usage(tempfile.gettempdir()).free / neighbours,
        "memory": psutil.virtual_memory().available / neighbours,
    }
    return next((place for place, room in free.items() if size < room * _SHARE_OF_FREE_SPACE), "recompute")


def open_shelf(place: Reuse, rows: int, width: int, dtype: torch.dtype, device: torch.device) -> Shelf | None:
    if place == "disk":
        return DiskShelf(width, dtype)
    if place in ("gpu", "memory"):
        return TensorShelf(rows, width, dtype, device if place == "gpu" else torch.device("cpu"))
    return None
