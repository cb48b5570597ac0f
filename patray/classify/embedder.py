"""Sentence embeddings from a frozen Hugging Face model."""

import json
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from patray.artifacts import Location
from patray.classify.arrays import Floats, unit_rows
from patray.classify.encoder.network import Tokenizer
from patray.classify.encoder.packing import split_by_tokens
from patray.hub import quiet_transformers

_POOLING = "1_Pooling/config.json"
_LONGEST = 512
_TOKENS_PER_PASS = {"cpu": 512, "cuda": 32768}


class Embedder:
    def __init__(self, folder: str) -> None:
        """Load a local folder, onto a GPU if this process has one."""
        quiet_transformers()
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._model = AutoModel.from_pretrained(folder, dtype=torch.float32).to(self._device).eval()
        self._tokenizer = Tokenizer(folder, _LONGEST)
        self._longest = self._tokenizer.max_tokens
        pooling = Path(folder, _POOLING)
        self._pooling = json.loads(pooling.read_bytes()) if pooling.exists() else {}

    def save(self, target: Location) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            self._model.save_pretrained(scratch)
            self._tokenizer.inner.save_pretrained(scratch)
            Location.of(scratch).copy_folder(target)
        (target / _POOLING).write_json(self._pooling)

    def embed(self, texts: Sequence[str | None], tokens: int) -> Floats:
        """[texts, width] from the first `tokens` of each: of length 1, or zeros where there is no text."""
        vectors = np.zeros((len(texts), self._model.config.hidden_size), np.float32)
        rows = np.flatnonzero([bool(text) for text in texts])
        if len(rows):
            self._tokenizer.max_tokens = min(tokens, self._longest)
            encoded = self._tokenizer([text for text in texts if text])
            lengths = np.array([len(ids) for ids in encoded])
            parts = list(split_by_tokens(lengths, _TOKENS_PER_PASS[self._device.type]))
            passes = [[torch.from_numpy(encoded[index]) for index in part] for part in parts]
            vectors[rows[np.concatenate(parts)]] = np.concatenate(self._run(passes))
        return unit_rows(vectors)

    def _run(self, passes: list[list[torch.Tensor]]) -> list[Floats]:
        """On a CPU each core takes whole passes: a small model's layers are too short to share out well."""
        threads = torch.get_num_threads()
        if self._device.type != "cpu" or threads == 1 or len(passes) == 1:
            return list(map(self._pool, passes))
        try:
            with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as cores:
                return list(cores.map(self._pool, passes))
        finally:
            torch.set_num_threads(threads)

    @torch.inference_mode()
    def _pool(self, encoded: list[torch.Tensor]) -> Floats:
        pad = torch.nn.utils.rnn.pad_sequence
        ids = pad(encoded, True, self._tokenizer.inner.pad_token_id or 0).to(self._device, torch.long)
        mask = pad([torch.ones_like(row) for row in encoded], True).to(self._device)
        hidden = self._model(input_ids=ids, attention_mask=mask).last_hidden_state
        if self._pooling.get("pooling_mode_cls_token") or self._pooling.get("pooling_mode") == "cls":
            return hidden[:, 0].cpu().numpy()
        return (hidden * mask[..., None]).sum(dim=1).cpu().numpy()
