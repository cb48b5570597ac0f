import json
import shutil

import pyarrow.parquet as pq
import pytest
from pyarrow.compute import list_flatten

from patray import runtime
from patray.artifacts import Location
from patray.classify import fitting, kernel
from patray.classify.arrays import load_arrays
from patray.classify.fitting import Fitting, fit_linear
from patray.classify.inputs import Input
from patray.classify.model import Card
from patray.classify.pipeline import train
from patray.classify.predict.pipeline import predict
from patray.classify.settings import TrainSettings
from patray.classify.shards import Shards
from patray.classify.survey import survey
from patray.corpus.table import Corpus
from tests import samples

LINEAR = TrainSettings(method="linear")


def top_accuracy(model, corpus):
    rows = predict(model, corpus).predictions[8::10]
    return sum(any(s.startswith(row["labels"][0]) for s in row["ipc"]) for row in rows) / len(rows)


def test_models_learn_and_hold_nothing_that_could_run(linear_model, subgroup_model, corpus):
    for model in (linear_model, subgroup_model):
        assert top_accuracy(model, corpus) > 0.9
        assert {f.suffix for f in model.rglob("*") if f.is_file()} == {".json", ".parquet", ".safetensors"}


def test_a_model_needs_nothing_outside_its_folder(tmp_path, corpus, tiny_encoder):
    embedder = shutil.copytree(tiny_encoder, tmp_path / "embedder")
    train(corpus, tmp_path / "model", TrainSettings(embedder=str(embedder), fine_tune=False))
    before = predict(tmp_path / "model", text="tablet dose").predictions
    shutil.rmtree(embedder)
    assert predict((tmp_path / "model").rename(tmp_path / "moved"), text="tablet dose").predictions == before
    assert before[0]["labels"] == ["A61K"]


def test_the_test_split_has_no_influence(tmp_path, linear_model):
    rows = [
        row | {"abstract": "zebra", "cpc": ["F16K"]} if row["split"] == "test" else row
        for row in samples.patents(200)
    ]
    changed = train(samples.write_corpus(tmp_path / "c.parquet", rows), tmp_path / "model", LINEAR).card
    assert changed.profiles == Card.read(Location.of(linear_model)).profiles


def test_a_rerun_does_nothing_but_take_new_titles(tmp_path, corpus, titles, monkeypatch):
    train(corpus, tmp_path, LINEAR)
    monkeypatch.delattr(Fitting, "fit_scorers")
    assert train(corpus, tmp_path, LINEAR, titles=[titles]).card.titles["A61B"] == "DIAGNOSIS; SURGERY"


def test_an_interrupted_run_keeps_the_old_model_and_what_it_read(tmp_path, corpus, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    old = train(corpus, tmp_path, LINEAR).card
    settings = LINEAR.replace(inputs=["claims:20"])
    with monkeypatch.context() as patch:
        patch.setattr(Fitting, "validate", interrupt)
        with pytest.raises(KeyboardInterrupt):
            train(corpus, tmp_path, settings)
    assert Card.read(Location.of(tmp_path)) == old
    monkeypatch.delattr(fitting.Features, "read")
    assert train(corpus, tmp_path, settings).to_dict()["inputs"] == ["claims:20"]
    assert not (tmp_path / "_work").exists()


def test_fields_that_training_lacks_are_dropped_and_counted(tmp_path, cli):
    rows = [
        row | {"claims": "", "abstract": row["abstract"] if at % 2 else None}
        for at, row in enumerate(samples.patents(60))
    ]
    arguments = (
        "train",
        samples.write_corpus(tmp_path / "c.parquet", rows),
        "--out",
        tmp_path / "m",
        "--method",
        "linear",
    )
    assert "18 training patents have no abstract" in cli(*arguments).out
    assert cli(*arguments, "--json").json["inputs"] == ["title", "abstract", "description"]


@pytest.mark.parametrize("method", ["linear", "best"])
def test_one_label_and_one_patent_a_split_still_make_a_model(tmp_path, tiny_encoder, method):
    rows = [row | {"cpc": ["A61B"]} for row in samples.patents(2, start=5)]
    settings = TrainSettings(
        method=method, embedder=tiny_encoder if method == "best" else None, fine_tune=False
    )
    train(samples.write_corpus(tmp_path / "c.parquet", rows), tmp_path / "m", settings)
    assert predict(tmp_path / "m", text=rows[0]["title"]).predictions[0]["labels"] == ["A61B"]


def test_a_model_of_the_demo_s_patents_says_so(tmp_path, cli):
    rows = [row | {"id": f"DEMO-{at}"} for at, row in enumerate(samples.patents(30))]
    train(samples.write_corpus(tmp_path / "c.parquet", rows), tmp_path / "m", LINEAR)
    outcome = cli("predict", tmp_path / "m", "--text", "forceps", "--out", tmp_path / "p.jsonl")
    assert "invented" in outcome.err
    assert "invented" in json.loads((tmp_path / "p.jsonl").read_text())["flags"][-1]


def test_a_corpus_too_large_for_one_solve_is_fitted_in_folds_and_on_landmarks(
    tmp_path, tiny_encoder, monkeypatch
):
    monkeypatch.setattr(fitting, "FOLD_PATENTS", 200)
    monkeypatch.setattr(kernel, "_MOST_LANDMARKS", 50)
    corpus = samples.write_corpus(tmp_path / "c.parquet", samples.patents(600))
    train(corpus, tmp_path / "m", TrainSettings(embedder=tiny_encoder, inputs=("abstract",), fine_tune=False))
    assert len(load_arrays(Location.of(tmp_path / "m/meaning.safetensors"))["landmarks"]) == 50
    assert top_accuracy(tmp_path / "m", corpus) > 0.9


def test_the_baseline_gives_probabilities_in_label_order(corpus):
    input = Input.of("title+abstract")
    examples = survey(Corpus.open(corpus), "subclass", "cpc", [input])
    scores = fit_linear(examples, input).scores(["hybrid engine clutch wheel", ""])
    assert examples.labels[scores[0].argmax()] == "B60K"
    assert 0.5 < scores[0].max() <= 1
    assert not scores[1].any()


def test_a_large_validation_split_is_sampled_from_end_to_end():
    class Large:
        def count(self, _):
            return 260_000

    shards = Shards(Large(), [], None, None).of("valid")
    assert sum(shard.rows for shard in shards) == 5000
    assert shards[-1].start > 240_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "linear", "--encoder", "x"], "fine-tunes nothing"),
        (["--method", "encoder", "--input", "title", "--input", "claims"], "one --input"),
        (["--method", "linear", "--input", "drawings"], "no 'drawings' column"),
        (["--method", "linear", "--input", "claims:summary"], "needs summaries"),
        (["--method", "linear", "--titles", "absent.tsv"], "does not exist"),
        (["--embedder", "nobody/nothing", "--no-fine-tune"], "unknown model"),
        (["--epochs", "0"], "epochs"),
    ],
)
def test_mistakes_get_one_line(cli, corpus, tmp_path, options, message):
    outcome = cli("train", corpus, "--out", tmp_path / "m", *options)
    assert outcome.code == 2
    assert message in outcome.err.splitlines()[-1]


def test_a_model_is_not_written_into_its_corpus(cli, corpus):
    assert "inside the corpus" in cli("train", corpus, "--out", corpus / "m", "--method", "linear").err


@pytest.mark.parametrize("method", ["linear", pytest.param("best", marks=pytest.mark.slow)])
def test_workers_train_and_predict_as_one_process_does(cluster, tmp_path, monkeypatch, tiny_encoder, method):
    settings = TrainSettings(embedder=tiny_encoder, fine_tune=False) if method == "best" else LINEAR
    corpus = samples.write_corpus(tmp_path / "c.parquet", samples.patents(600), row_group_size=250)
    monkeypatch.setattr("patray.classify.predict.rows._SPAN_ROWS", 100)
    for name, rows in [("here", 10**6), ("ray", 0)]:
        monkeypatch.setattr(runtime, "LOCAL_ROWS", rows)
        train(corpus, tmp_path / name, settings)
        predict(tmp_path / name, corpus, out=tmp_path / f"{name}.parquet")
    here, there = (pq.read_table(tmp_path / f"{name}.parquet") for name in ("here", "ray"))
    assert there["id"] == pq.read_table(corpus)["id"]
    assert there["labels"] == here["labels"]
    assert list_flatten(there["scores"]).to_numpy() == pytest.approx(
        list_flatten(here["scores"]).to_numpy(), abs=0.01
    )


def test_an_encoder_predicts_what_its_run_decided_and_can_be_fused(
    cluster, cli, corpus, tiny_encoder, tmp_path
):
    common = [
        "train",
        corpus,
        "--out",
        tmp_path,
        "--encoder",
        tiny_encoder,
        "--input",
        "title+abstract",
        "--json",
    ]
    common += ["--epochs", 4, "--learning-rate", 0.003, "--batch-size", 16, "--prior-bias", "--keep", "best"]
    result = cli(*common, "--method", "encoder").json
    rows = {row["id"]: row for row in predict(tmp_path, corpus).predictions}
    for saved in pq.read_table(next(tmp_path.glob("_runs/*/seed-0/test.parquet"))).to_pylist():
        ranked = sorted(zip(saved["scores"], saved["candidates"], strict=True), reverse=True)
        assert rows[saved["id"]]["labels"] == [
            s for at, (p, s) in enumerate(ranked) if p >= result["threshold"] or not at
        ]
    fused = cli(*common, "--embedder", tiny_encoder).json
    assert fused["scorers"] == ["linear", "meaning", "context", "encoder"]
    assert top_accuracy(tmp_path, corpus) > 0.9
