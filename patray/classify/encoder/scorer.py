"""A fine-tuned encoder as a folder that needs nothing else, and scoring new texts with it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from patray.artifacts import Location
from patray.classify.encoder.engine import Engine
from patray.classify.encoder.job import Job
from patray.classify.encoder.network import Tokenizer, load_network
from patray.classify.encoder.packing import Indices, Layout, to_device
from patray.classify.encoder.settings import EncoderSettings
from patray.evaluate.labels import Task
from patray.hub import model_folder

_HEAD = "head.safetensors"


def export_encoder(job: Job, seed: int, target: Location) -> None:
    """Write a finished run as an ordinary Hugging Face folder, with the head beside it."""
    source = model_folder(job.settings.name)
    network = load_network(source, len(job.examples.labels), job.settings)
    network.load_state_dict(safetensors.torch.load(job.weights(seed).read_bytes()), strict=False)
    with tempfile.TemporaryDirectory() as scratch:
        network.backbone.save_pretrained(scratch)
        Tokenizer(source, job.settings.max_tokens).inner.save_pretrained(scratch)
        safetensors.torch.save_file(network.head.state_dict(), Path(scratch, _HEAD))
        Location.of(scratch).copy_folder(target)


class EncoderScorer:
    def __init__(self, folder: Location, task: Task, settings: EncoderSettings) -> None:
        """Load what `export_encoder` wrote, onto a GPU if this process has one."""
        with folder.local_folder() as local:
            head = safetensors.torch.load_file(local / _HEAD)
            network = load_network(str(local), len(head["bias"]), settings)
            self._tokenizer = Tokenizer(str(local), settings.max_tokens)
        network.head.load_state_dict(head)
        self._engine = Engine(network, task, torch.device("cuda" if torch.cuda.is_available() else "cpu"))

    def scores(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Probabilities [texts, labels]."""
        if not texts:
            return np.zeros((0, self._engine.network.head.out_features), np.float32)
        tokens = self._tokenizer(texts)
        lengths = np.array([len(row) for row in tokens])

        def state(part: Indices) -> tuple[Tensor, Layout]:
            layout = Layout(lengths[part], self._engine.device)
            packed = to_device(np.concatenate([tokens[row] for row in part]), layout.device)
            return self._engine.lower(packed, layout), layout

        return self._engine.scores(lengths, state)
