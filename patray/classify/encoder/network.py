"""An encoder with a classification head, split into a frozen lower part and the part that trains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from patray.classify.encoder.layers import first_token_layer, whole_layer
from patray.classify.encoder.packing import Layout
from patray.classify.encoder.settings import EncoderSettings
from patray.hub import quiet_transformers

PACKED_FAMILIES = ("bert", "camembert", "roberta", "xlm-roberta")
# No token is longer, so the rest of a long description need not be tokenized to be thrown away.
_CHARACTERS_PER_TOKEN = 32


class Network(nn.Module):
    """Any Hugging Face encoder, through its own forward pass on texts padded to similar lengths."""

    reusable = False
    """Whether `lower` does enough work to be worth keeping."""

    def __init__(
        self, backbone: Any, labels: int, settings: EncoderSettings, untrained: Sequence[str]
    ) -> None:
        super().__init__()
        self.backbone, self.width = backbone, backbone.config.hidden_size
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(self.width, labels)
        # Such as RoBERTa's pooler: the checkpoint has no weights for them, so each seed draws its own.
        self._untrained = {name.rpartition(".")[0] for name in untrained}
        stack = _layer_stack(backbone)
        self.frozen_layers = max(len(stack) - settings.layers, 0)
        parameters = list(backbone.parameters())
        stack_end = max(i for i, p in enumerate(parameters) if any(p is q for q in stack[-1].parameters()))
        backbone.requires_grad_(False)
        stack[self.frozen_layers :].requires_grad_(True)
        for parameter in parameters[stack_end + 1 :]:
            parameter.requires_grad_(True)

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def draw_new_weights(self) -> None:
        for name in sorted(self._untrained):
            module = self.backbone.get_submodule(name)
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=getattr(self.backbone.config, "initializer_range", 0.02))
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        self.head.reset_parameters()

    def lower(self, tokens: Tensor, layout: Layout) -> Tensor:
        return tokens

    def upper(self, state: Tensor, layout: Layout) -> Tensor:
        """What `lower` returned, to logits [texts, labels]."""
        pooled = []
        for tokens, mask in zip(layout.pad(state), layout.masks, strict=True):
            tokens = tokens.masked_fill(~mask, self.backbone.config.pad_token_id or 0)
            output = self.backbone(input_ids=tokens.long(), attention_mask=mask.long())
            vector = getattr(output, "pooler_output", None)
            if vector is None:
                vector = (output.last_hidden_state * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
            pooled.append(vector)
        return self.head(self.dropout(torch.cat(pooled)))


class PackedNetwork(Network):
    """The BERT and RoBERTa families: no padding, and a last layer that serves the first token only."""

    reusable = True

    @torch.no_grad()
    def lower(self, tokens: Tensor, layout: Layout) -> Tensor:
        """[tokens] to the frozen layers' output, [tokens, width]."""
        embeddings = self.backbone.embeddings
        # RoBERTa counts positions from just after its padding index.
        positions = layout.positions + getattr(embeddings, "padding_idx", -1) + 1
        tokens = tokens.long()[None]
        hidden = embeddings(
            input_ids=tokens, token_type_ids=torch.zeros_like(tokens), position_ids=positions[None]
        )[0]
        for layer in self.backbone.encoder.layer[: self.frozen_layers]:
            hidden = whole_layer(layer, hidden, layout)
        return hidden

    def upper(self, state: Tensor, layout: Layout) -> Tensor:
        layers = self.backbone.encoder.layer[self.frozen_layers :]
        for layer in layers[:-1]:
            state = whole_layer(layer, state, layout)
        first = first_token_layer(layers[-1], state, layout) if layers else state[layout.firsts]
        return self.head(self.dropout(self.backbone.pooler(first[:, None])))


def load_network(folder: str, labels: int, settings: EncoderSettings) -> Network:
    import transformers

    quiet_transformers()
    config = transformers.AutoConfig.from_pretrained(folder)
    loader = transformers.AutoModelForTextEncoding if "t5" in config.model_type else transformers.AutoModel
    backbone, report = loader.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    return wrap(backbone, labels, settings, report["missing_keys"])


def wrap(backbone: Any, labels: int, settings: EncoderSettings, untrained: Sequence[str] = ()) -> Network:
    packed = backbone.config.model_type in PACKED_FAMILIES and not backbone.config.is_decoder
    return (PackedNetwork if packed else Network)(backbone, labels, settings, untrained)


class Tokenizer:
    """Keeps the start of each text, and reads anything that looks like a special token as plain text."""

    def __init__(self, folder: str, max_tokens: int) -> None:
        from transformers import AutoConfig, AutoTokenizer

        self.inner = AutoTokenizer.from_pretrained(folder, truncation_side="right", split_special_tokens=True)
        config = AutoConfig.from_pretrained(folder)
        positions = getattr(config, "max_position_embeddings", max_tokens)
        if config.model_type in (*PACKED_FAMILIES[1:], "mpnet"):
            positions -= config.pad_token_id + 1
        self.max_tokens = min(max_tokens, self.inner.model_max_length, positions)

    def __call__(self, texts: Sequence[str]) -> list[NDArray[np.int32]]:
        starts = [text[: self.max_tokens * _CHARACTERS_PER_TOKEN] for text in texts]
        encoded = self.inner(starts, truncation=True, max_length=self.max_tokens, return_attention_mask=False)
        return [np.array(ids, np.int32) for ids in encoded["input_ids"]]


def _layer_stack(backbone: nn.Module) -> nn.ModuleList:
    """The list of transformer layers, whatever the family calls it: the one with the most weights."""
    lists = [module for module in backbone.modules() if isinstance(module, nn.ModuleList)]
    return max(lists, key=lambda stack: sum(parameter.numel() for parameter in stack.parameters()))
