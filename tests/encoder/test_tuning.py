import collections

import numpy as np
import pytest
import safetensors.torch
import torch

from patray.classify.encoder import shelves
from patray.classify.encoder.engine import Engine
from patray.classify.encoder.loop import Learner
from patray.classify.encoder.network import PackedNetwork
from patray.classify.encoder.scorer import EncoderScorer, export_encoder
from patray.classify.encoder.team import Team
from patray.classify.encoder.tuning import fine_tune
from tests import samples


def weights(job, seed=0):
    return safetensors.torch.load(job.weights(seed).read_bytes())


def train(job):
    fine_tune(job, Team())
    return job


@pytest.mark.parametrize(("task", "metric"), [("subclass", "micro_F1"), ("subgroup", "Acc")])
def test_learns_both_tasks(plan, task, metric):
    job = train(plan(task=task, epochs=12))
    assert job.result(0)["test"][metric] > 0.6
    files = {info.base_name.split(".")[0] for info in job.run_folder(0).list()}
    assert files == {"events", "result", "test", "valid", "weights"}


def test_frozen_layers_run_once_for_all_epochs_and_seeds(plan, monkeypatch):
    lower, texts = PackedNetwork.lower, []
    monkeypatch.setattr(
        PackedNetwork,
        "lower",
        lambda self, t, layout: texts.append(len(layout.lengths)) or lower(self, t, layout),
    )
    job = train(plan(seeds=(0, 1)))
    assert sum(texts) == 200
    assert job.result(0)["losses"] != job.result(1)["losses"]
    assert job.result(1)["losses"] == train(plan("alone", seeds=(1,))).result(1)["losses"]


@pytest.mark.parametrize("place", ["memory", "recompute"])
def test_where_activations_live_changes_nothing(plan, place):
    here, there = train(plan("a", reuse="disk")), train(plan("b", reuse=place))
    assert there.result(0)["activations"] == place
    assert there.result(0)["losses"] == pytest.approx(here.result(0)["losses"], rel=1e-4)


def test_reuse_off_drops_out_in_the_frozen_layers(plan):
    reused, plain = train(plan()), train(plan(reuse="off"))
    assert reused.folder != plain.folder
    assert reused.result(0)["losses"] != pytest.approx(plain.result(0)["losses"], rel=1e-3)


def test_activations_go_where_they_fit(monkeypatch):
    room = collections.namedtuple("Room", "free available")(1000, 5000)
    monkeypatch.setattr(shelves.shutil, "disk_usage", lambda _: room)
    monkeypatch.setattr(shelves.psutil, "virtual_memory", lambda: room)
    places = [shelves.choose_place(size, torch.device("cpu"), 1) for size in (500, 2000, 4000)]
    assert places == ["disk", "memory", "recompute"]
    assert shelves.choose_place(500, torch.device("cpu"), 8) == "recompute"


@pytest.mark.parametrize("keep", ["last", "best"])
def test_an_interrupted_run_resumes_to_the_same_weights(plan, monkeypatch, keep):
    unbroken, job, epoch = train(plan("a", keep=keep)), plan("b", keep=keep), Learner.epoch

    def fail(self, number, advance):
        if number == 2:
            raise KeyboardInterrupt
        return epoch(self, number, advance)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "epoch", fail)
        with pytest.raises(KeyboardInterrupt):
            train(job)
    assert train(job).result(0)["resumed_after"] == 2
    torch.testing.assert_close(weights(job), weights(unbroken), rtol=0, atol=0)


def test_keep_best_scores_the_best_epoch(plan):
    result = train(plan(keep="best", epochs=6, learning_rate=3e-2)).result(0)
    assert result["valid"]["micro_hF1"] == max(result["validation"])


def test_running_out_of_memory_splits_the_batch(plan, tmp_path, monkeypatch):
    still = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    settings = {"name": str(samples.write_encoder(tmp_path / "encoder", **still)), "dropout": 0}
    roomy, logits = train(plan("a", **settings)), Engine.logits

    def cramped(self, state, layout):
        if len(state) > 200:
            raise torch.OutOfMemoryError
        return logits(self, state, layout)

    monkeypatch.setattr(Engine, "logits", cramped)
    assert train(plan("b", **settings)).result(0)["losses"] == pytest.approx(
        roomy.result(0)["losses"], rel=1e-4
    )


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("roberta", {}),
        ("distilbert", {"hidden_dim": 64}),
        ("modernbert", {"bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2}),
        ("albert", {}),
        ("t5", {"d_ff": 64}),
    ],
)
def test_any_encoder_trains_and_its_export_scores_alike(plan, tmp_path, family, config):
    job = train(plan(name=str(samples.write_encoder(tmp_path / "encoder", family, **config)), layers=2))
    losses = job.result(0)["losses"]
    assert losses[-1] < losses[0]
    export_encoder(job, 0, job.folder / "export")
    texts = next(job.examples.batches("test", [job.input])).texts["abstract"]
    scores = EncoderScorer(job.folder / "export", "subclass", job.settings).scores(texts)
    stored = (job.run_folder(0) / "test.parquet").read_table()["scores"].to_pylist()
    np.testing.assert_allclose(scores.max(axis=1), [max(row) for row in stored[: len(texts)]], atol=1e-5)


def test_changed_data_or_settings_never_reuse_a_result(plan, tmp_path):
    rows = samples.patents(200)
    same = samples.write_corpus(tmp_path / "same.parquet", [row | {"title": "other"} for row in rows])
    edited = samples.write_corpus(tmp_path / "edited.parquet", [rows[0] | {"abstract": "jaw"}, *rows[1:]])
    assert plan(source=same).folder == plan().folder == plan(reuse="memory").folder
    assert (
        len({job.folder for job in (plan(), plan(source=edited), plan(epochs=4), plan(task="subgroup"))}) == 4
    )
