"""BERTScore F1 (Zhang et al., 2020), without IDF weights or rescaling."""

from collections.abc import Sequence

import torch
from transformers import AutoModel, AutoTokenizer

from patray.hub import model_folder, quiet_transformers

_BATCH_TOKENS = 4096


class BertScorer:
    def __init__(self, name: str, layer: int) -> None:
        quiet_transformers()
        folder = model_folder(name)
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        model = AutoModel.from_pretrained(folder, dtype=torch.float32)
        self._layer = layer
        if hasattr(getattr(model, "encoder", None), "layer"):
            model.encoder.layer = model.encoder.layer[: max(layer, 1)]  # Later layers would be wasted work.
        self._model = model.to("cuda" if torch.cuda.is_available() else "cpu").eval()

    def f1(self, candidates: Sequence[str], references: Sequence[str]) -> list[float]:
        vectors = self._embed([*candidates, *references])
        scores = []
        for (ours, our_words), (theirs, their_words) in zip(
            vectors[: len(candidates)], vectors[len(candidates) :], strict=True
        ):
            # The start and end tokens can be matched, but are not averaged over.
            similarity = ours @ theirs.T
            precision, recall = similarity.amax(1)[our_words].mean(), similarity.amax(0)[their_words].mean()
            scores.append(float((2 * precision * recall / (precision + recall)).nan_to_num(0)))
        return scores

    def _embed(self, texts: Sequence[str]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """For each text, unit vectors (tokens, hidden) and which tokens are its own."""
        limit = min(self._tokenizer.model_max_length, self._model.config.max_position_embeddings)
        tokens = self._tokenizer([text.strip() for text in texts], truncation=True, max_length=limit)[
            "input_ids"
        ]
        ends = torch.tensor(
            [n for n in (self._tokenizer.cls_token_id, self._tokenizer.sep_token_id) if n is not None]
        )
        order = sorted(range(len(texts)), key=lambda n: -len(tokens[n]))
        found = {}
        while order:
            size = max(_BATCH_TOKENS // max(len(tokens[order[0]]), 1), 1)
            batch, order = order[:size], order[size:]
            padded = self._tokenizer.pad(
                {"input_ids": [tokens[n] for n in batch]}, padding_side="right", return_tensors="pt"
            )
            with torch.inference_mode():
                output = self._model(**padded.to(self._model.device), output_hidden_states=True)
            hidden = torch.nn.functional.normalize(output.hidden_states[self._layer], dim=-1).cpu()
            for row, n in enumerate(batch):
                found[n] = hidden[row, : len(tokens[n])], ~torch.isin(torch.tensor(tokens[n]), ends)
        return [found[n] for n in range(len(texts))]
