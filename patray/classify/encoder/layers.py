"""A BERT or RoBERTa layer on packed texts, computed with the Hugging Face layer's own weights."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from patray.classify.encoder.packing import Layout


def whole_layer(layer: Any, hidden: Tensor, layout: Layout) -> Tensor:
    """[tokens, width] to [tokens, width]."""
    attention = layer.attention.self
    heads = (attention.num_attention_heads, attention.attention_head_size)
    projections = (attention.query, attention.key, attention.value)
    padded = [layout.pad(projection(hidden).unflatten(1, heads)) for projection in projections]
    contexts = [
        _attend(query, key, value, mask, attention.dropout)
        for query, key, value, mask in zip(*padded, layout.masks, strict=True)
    ]
    return _feed_forward(layer, layout.pack(contexts).flatten(1), hidden)


def first_token_layer(layer: Any, hidden: Tensor, layout: Layout) -> Tensor:
    """[tokens, width] to the layer's output at each text's first token, [texts, width].

    With one query a text, keys and values need never be computed. The key weights move onto the query,
    q·(Kh) = (Kᵀq)·h, and the value weights apply after the weighted sum. The key bias adds the same to
    every score, which the softmax removes.
    """
    attention = layer.attention.self
    heads = (attention.num_attention_heads, attention.attention_head_size)
    first = hidden.index_select(0, layout.firsts)
    query = attention.query(first).unflatten(1, heads) * heads[1] ** -0.5
    probes = torch.einsum("thd,hdw->thw", query, attention.key.weight.unflatten(0, heads))
    mixed, mass = [], []
    for group, mask, states in zip(layout.groups, layout.masks, layout.pad(hidden), strict=True):
        scores = (probes[group] @ states.mT).masked_fill(~mask[:, None], -torch.inf)
        weights = dropout(attention.dropout, scores.softmax(-1))
        mixed.append(weights @ states)
        mass.append(weights.sum(-1, keepdim=True))  # Not 1 under dropout.
    context = torch.einsum("thw,hdw->thd", torch.cat(mixed), attention.value.weight.unflatten(0, heads))
    context = context + torch.cat(mass) * attention.value.bias.unflatten(0, heads)
    return _feed_forward(layer, context.flatten(1), first)


def dropout(module: nn.Dropout, values: Tensor) -> Tensor:
    """The module's dropout. On a CPU each random number serves four elements, at 16 bits each."""
    if not module.training or not module.p or not values.is_cpu:
        return module(values)
    bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
    dropped = round(module.p * 2**16)
    keep = draws.to(values.dtype).ge_(dropped - 2**15).mul_(2**16 / (2**16 - dropped))
    return values * keep


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, drop: nn.Dropout) -> Tensor:
    """All but the mask are [texts, tokens, heads, size], like the result."""
    query, key, value = (part.transpose(1, 2) for part in (query, key, value))
    rate, mask = drop.p if drop.training else 0.0, mask[:, None, None]
    if not query.is_cpu or not rate:
        return functional.scaled_dot_product_attention(query, key, value, mask, dropout_p=rate).transpose(
            1, 2
        )
    # Torch has no fused CPU attention with dropout, and its fallback spends most of its time on the draws.
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    scores += torch.where(mask, 0.0, -torch.inf)
    return (dropout(drop, scores.softmax(-1)) @ value).transpose(1, 2)


def _feed_forward(layer: Any, context: Tensor, residual: Tensor) -> Tensor:
    hidden = _add_and_normalize(layer.attention.output, context, residual)
    inner = layer.intermediate.intermediate_act_fn(layer.intermediate.dense(hidden))
    return _add_and_normalize(layer.output, inner, hidden)


def _add_and_normalize(block: Any, values: Tensor, residual: Tensor) -> Tensor:
    return block.LayerNorm(dropout(block.dropout, block.dense(values)) + residual)
