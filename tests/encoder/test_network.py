import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from patray.classify.encoder import layers, packing
from patray.classify.encoder.network import PackedNetwork, Tokenizer, load_network
from patray.classify.encoder.packing import Layout, split_by_tokens
from patray.classify.encoder.settings import EncoderSettings
from tests import samples

CPU = torch.device("cpu")
LENGTHS = np.array([90, 88, 80, 41, 40, 40, 17, 5, 2])


def random_tokens():
    generator = torch.Generator().manual_seed(1)
    return [torch.randint(4, 50, (length,), generator=generator) for length in LENGTHS]


def plain_logits(network, texts):
    """The Hugging Face model's own forward pass, padded."""
    tokens = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True, padding_value=1)
    return network.head(network.backbone(input_ids=tokens, attention_mask=(tokens != 1).long()).pooler_output)


def fast_logits(network, texts):
    layout = Layout(LENGTHS, CPU)
    return network.upper(network.lower(torch.cat(texts), layout), layout)


def gradients(network, logits):
    weights = network.trainable()
    found = torch.autograd.grad(logits.sin().sum(), list(weights.values()), materialize_grads=True)
    return dict(zip(weights, found, strict=True))


@pytest.mark.parametrize("one_group", [False, True], ids=["cpu-groups", "gpu-group"])
@pytest.mark.parametrize("trained", [0, 1, 3, 9])
@pytest.mark.parametrize("family", ["roberta", "bert", "xlm-roberta", "camembert"])
def test_fast_path_has_the_plain_models_logits_and_gradients(
    tmp_path, monkeypatch, family, trained, one_group
):
    if one_group:
        monkeypatch.setattr(packing, "_SIMILAR_LENGTH", 0)
    network = load_network(
        str(samples.write_encoder(tmp_path, family)), 7, EncoderSettings(layers=trained)
    ).eval()
    for name, weight in network.named_parameters():
        if name.endswith("bias"):  # They start at zero, which would hide a misplaced one.
            torch.nn.init.normal_(weight, std=0.3)
    assert isinstance(network, PackedNetwork)
    fast, plain = fast_logits(network, random_tokens()), plain_logits(network, random_tokens())
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(gradients(network, fast), gradients(network, plain), rtol=1e-4, atol=2e-5)


def test_attention_with_dropout_is_the_same_function(tiny_encoder):
    network = load_network(tiny_encoder, 7, EncoderSettings()).eval()
    expected = plain_logits(network, random_tokens())
    for module in network.train().modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 1e-9
    torch.testing.assert_close(fast_logits(network, random_tokens()), expected)


def test_dropout_keeps_its_rate_and_the_mean():
    torch.manual_seed(0)
    dropped = layers.dropout(torch.nn.Dropout(0.1), torch.ones(1001, 999))
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert dropped.mean() == pytest.approx(1, abs=0.002)


def test_only_the_top_layers_pooler_and_head_train(tiny_encoder):
    names = load_network(tiny_encoder, 7, EncoderSettings()).trainable()
    assert {name.split(".")[3] for name in names if ".layer." in name} == {"1", "2", "3"}
    assert {name.rsplit(".", 1)[0] for name in names if ".layer." not in name} == {
        "backbone.pooler.dense",
        "head",
    }


def test_tokenizer_keeps_the_start_and_reads_special_tokens_as_text(tiny_encoder):
    tokenizer = Tokenizer(tiny_encoder, 4)
    long, start, special = tokenizer(["forceps jaw " + "wheel " * 10**6, "forceps jaw", "<pad>"])
    assert long.tolist() == start.tolist()
    assert 1 not in special


@given(st.lists(st.integers(1, 512), max_size=70), st.integers(1, 5000))
def test_passes_cover_each_text_once_longest_first(lengths, budget):
    lengths = np.array(lengths, np.int64)
    parts = list(split_by_tokens(lengths, budget))
    order = [text for part in parts for text in part]
    assert sorted(order) == list(range(len(lengths)))
    assert lengths[order].tolist() == sorted(lengths, reverse=True)
    assert all(lengths[part[1:]].sum() <= budget for part in parts)


def test_loading_fetches_no_kernels_from_the_hub(tiny_encoder, monkeypatch):
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    assert not getattr(load_network(tiny_encoder, 7, EncoderSettings()).backbone, "use_kernels", False)
