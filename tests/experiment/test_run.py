import csv
import json
import shutil

import pyarrow.parquet as pq
import pytest

from patray.evaluate.decisions import THRESHOLDS
from patray.experiment.record import Record
from patray.workflow.stages import run
from tests import samples
from tests.fake_openai import FakeOpenAI


def test_every_stage_runs_and_conditions_share_their_patents(finished):
    assert (finished.result["trained"], finished.result["failures"]) == (3 * 2 + 2, {})
    conditions = Record.open(finished.out).finished("subclass-ipc")
    tested = [(c.folder / "seed-0/test.parquet").read_table()["id"].to_pylist() for c in conditions]
    assert tested[0] == tested[1] == tested[2]
    # The patent whose summary was refused does not train on its abstract either.
    assert Record.open(finished.out).facts["cohorts"]["subclass-ipc"]["train"]["patents"] == 119
    assert conditions[-1].is_linear
    assert conditions[-1].values("micro_hF1")[0] > 0.8


def test_a_table_without_labels_is_set_aside_and_buys_nothing(finished):
    assert "no labels; join them from cpc.tsv" in finished.result["skipped"]["cpc"]
    assert set(pq.read_table(finished.out / "summaries")["field"].to_pylist()) == {"claims"}


def test_tune_hears_of_every_seed_and_threshold(finished):
    reports = [json.loads(line) for log in finished.out.glob("tune/*/*/result.json") for line in log.open()]
    heard = [
        (r["seed"], r["threshold"]) for r in reports if "subclass-ipc/abstract/" in r["config"]["condition"]
    ]
    assert heard == [(seed, threshold) for seed in (0, 1) for threshold in THRESHOLDS]


def test_a_rerun_buys_and_trains_nothing(finished, cli):
    billed = len(finished.server.billed)
    again = cli("run", finished.recipe, "--out", finished.out, "--json").json
    assert (again["trained"], again["test"]) == (0, finished.result["test"])
    assert len(finished.server.billed) == billed


def test_each_tasks_best_model_is_saved_ready_to_predict(finished, cli, tmp_path):
    summarizer = ["--backend", "openai", "--base-url", finished.server.url]
    patents = samples.write_corpus(tmp_path / "new.parquet", samples.patents(5, start=500))
    out = tmp_path / "predicted.parquet"
    outcome = cli("predict", finished.result["models"]["subgroup-ipc"], patents, "--out", out, *summarizer)
    assert outcome.code == 0, outcome.err
    assert {labels[0] for labels in pq.read_table(out)["labels"].to_pylist()} <= samples.TOPICS.keys()


def test_adding_a_prompt_and_encoders_runs_only_the_new_conditions(finished, tiny_encoder, tmp_path, cli):
    """The example of docs/experiments.md. One of the new encoders is broken, which costs that trial alone."""
    out = shutil.copytree(finished.out, tmp_path / "run")
    (tmp_path / "use.txt").write_text("Say what the invention is used for.")
    bert, broken = (samples.write_encoder(tmp_path / name, "bert") for name in ("bert", "broken"))
    (broken / "model.safetensors").write_bytes(b"truncated")
    changes = [
        f"tables.prompts.inputs=[claims:summary, claims:summary:{tmp_path}/use.txt]",
        "tables.prompts.scheme=ipc",
        "tables.encoders.inputs=[abstract]",
        f"tables.encoders.encoders=[{tiny_encoder}, {bert}, {broken}]",
    ]
    with FakeOpenAI(tagged=True) as server:
        options = ["--backend", "openai", "--base-url", server.url, "--json"]
        outcome = cli(
            "run", finished.recipe, "--out", out, *options, *(f"--set={change}" for change in changes)
        )
    result = json.loads(outcome.out)
    assert {request["body"]["messages"][0]["content"] for request in server.requests} == {
        "Say what the invention is used for."
    }
    assert result["trained"] == 3 * 2
    assert len(result["test"].keys() - finished.result["test"].keys()) == 2
    assert finished.result["test"].items() <= result["test"].items()

    assert outcome.code == 1
    assert list(result["failures"]) == [f"subclass-ipc/abstract/{broken}"]
    assert f"The trial subclass-ipc/abstract/{broken} failed" in (out / "report.html").read_text()
    with (out / "tables/encoders.csv").open(encoding="utf-8-sig") as file:
        assert [row["hF1"] == "failed" for row in csv.DictReader(file)] == [False, False, True, False]


def test_a_dry_run_quotes_and_sends_nothing(finished, tmp_path):
    with FakeOpenAI() as server:
        summarizer = {"backend": "openai", "base_url": server.url}
        result = run(
            finished.recipe, out=tmp_path, summarizer=summarizer, dry_run=True, changes=["data.limit=150"]
        )
    assert result["summaries"]["quote"]["requests"] == 150
    assert not server.requests


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "encoder.epoch=3"], "unknown key 'encoder.epoch'"),
        (["--set", "encoder.epochs=many"], "encoder.epochs: Input should be a valid integer"),
        (["--set", "encoder.name=no/such-model"], "unknown model 'no/such-model'"),
        (["--set", "tables.fields.inputs=[background]"], "has no 'background' column"),
        (["--set", "tables.fields.inputs=[claims:sumary]"], "cannot read the input 'claims:sumary'"),
        (["--set", "sweep.seeds=[1,1]"], "a seed is repeated"),
        (["--corpus", "nowhere"], "does not exist"),
        ([], "no backend is named"),
        (["--backend", "openai"], "OPENAI_API_KEY"),
    ],
)
def test_mistakes_get_one_line_before_any_work(finished, cli, tmp_path, arguments, message):
    outcome = cli("run", finished.recipe, "--out", tmp_path / "run", *arguments)
    assert outcome.code == 2
    assert message in outcome.err.splitlines()[-1]
    assert not (tmp_path / "run/trials").exists()


def test_an_empty_split_is_refused_before_any_spending(finished, cli, tmp_path):
    rows = [row for row in samples.patents(50) if row["split"] != "test"]
    corpus = samples.write_corpus(tmp_path / "c.parquet", rows)
    outcome = cli("run", finished.recipe, "--corpus", corpus, "--out", tmp_path / "run")
    assert (outcome.code, "the test split" in outcome.err) == (2, True)
