import json
import shutil

import pytest

from patray.artifacts import Location, claim_folder
from patray.workflow.stages import run
from tests.fake_openai import FakeOpenAI


def test_status_counts_what_is_done(finished, cli):
    status = cli("status", finished.out, "--json").json
    assert [status["summaries"][key] for key in ("done", "failed", "left")] == [199, 1, 0]
    assert [status["trainings"][key] for key in ("done", "failed", "left")] == [8, 0, 0]
    assert status["summaries"]["spent"]["dollars"] == pytest.approx(
        finished.result["summaries"]["spent"]["dollars"]
    )


def test_each_stage_and_summarized_field_has_its_line(finished, cli):
    lines = cli("status", finished.out).out.splitlines()
    assert lines[:2] == [
        "Summaries: 199 done, 1 failed, 0 left",
        "  claims, patent prompt, gpt-6-luna: 199 done, 1 failed, 0 left",
    ]
    assert lines[2].startswith("  Spent: $0.0")
    assert lines[3] == "Trainings: 8 done, 0 failed, 0 left"
    assert lines[-1] == f"Report: {finished.out}/report.html"
    assert cli("status", finished.out / "models/subclass-ipc").out == "Model: ready\n"


def test_spending_on_shared_summaries_shows_before_the_sweep(finished, cli, tmp_path):
    changes = [f"data.summaries={tmp_path}/shared", "data.limit=150"]
    with FakeOpenAI() as server:
        summarizer = {"backend": "openai", "base_url": server.url}
        run(finished.recipe, out=tmp_path / "run", changes=changes, summarizer=summarizer, until="summarize")
    status = cli("status", tmp_path / "run", "--json").json
    assert status["summaries"]["spent"]["dollars"] == pytest.approx(server.dollars)
    assert "Trainings: the sweep has not started" in cli("status", tmp_path / "run").out


def test_shared_summaries_are_found_where_only_the_record_names_them(finished, cli, tmp_path):
    out = shutil.copytree(finished.out, tmp_path / "run")
    shared = shutil.move(out / "summaries", tmp_path / "shared")
    facts = json.loads((out / "sweep.json").read_text())
    (out / "sweep.json").write_text(json.dumps(facts | {"summaries_folder": str(shared)}))
    assert cli("status", out, "--json").json["summaries"]["done"] == 199


def test_a_corpus_has_a_status_while_it_is_prepared_and_after(cli, tmp_path):
    claim_folder(Location.of(tmp_path / "run"), "run", 1)
    claim_folder(Location.of(tmp_path / "run/corpus"), "corpus", 1)
    assert cli("status", tmp_path / "run").out.startswith("Corpus: unfinished")
    run("demo", out=tmp_path / "run", until="prepare")
    assert cli("status", tmp_path / "run/corpus").out.startswith("Corpus: 36 patents (train ")
