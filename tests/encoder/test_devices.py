"""What can be checked of the GPU path without a GPU."""

import contextlib

import numpy as np
import pytest
import torch

from patray.classify.encoder import engine as engines
from patray.classify.encoder.engine import Engine
from patray.classify.encoder.features import Features, Tokenized
from patray.classify.encoder.loop import Learner
from patray.classify.encoder.network import load_network
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.encoder.team import Team

LABELS = ["A61B", "G06F"]
BATCH = Tokenized(
    [np.arange(4, 4 + n, dtype=np.int32) for n in (30, 5, 17, 29)], [LABELS[:1], LABELS[1:]] * 2
)


def features_on(device, encoder, task="subclass"):
    network = load_network(encoder, len(LABELS), EncoderSettings())
    return Features(Engine(network, task, torch.device(device)), [BATCH], LABELS)


@pytest.mark.parametrize("task", ["subclass", "subgroup"])
@pytest.mark.parametrize("place", ["gpu", "recompute"])
def test_a_step_never_reads_from_the_device(tiny_encoder, monkeypatch, task, place):
    """Tensors on Torch's meta device have no values, so a wait for one, or a tensor left behind, raises."""
    monkeypatch.setitem(engines._TOKENS, "meta", 50)
    monkeypatch.setattr(Engine, "_precision", lambda self: contextlib.nullcontext())
    features = features_on("meta", tiny_encoder, task)
    features.shelve(place, lambda tokens: None)
    features.engine.network.train()
    assert Learner(features, 4, EncoderSettings(), Team())._backward(np.arange(4), 4).is_meta


def test_bfloat16_activations_score_like_float32_ones(tiny_encoder):
    scores = []
    for dtype in (torch.float32, torch.bfloat16):
        torch.manual_seed(0)
        features = features_on("cpu", tiny_encoder)
        features.engine.dtype = dtype
        features.shelve("disk", lambda tokens: None)
        assert features.state(np.array([0]))[0].dtype == dtype
        scores.append(features.engine.scores(features.lengths, features.state))
    np.testing.assert_allclose(*scores, atol=0.01)
