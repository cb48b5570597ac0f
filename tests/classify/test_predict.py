import csv
import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from openpyxl import load_workbook

from patray.classify.predict.pipeline import predict
from patray.classify.settings import PredictSettings
from patray.evaluate.predictions import evaluate
from tests import samples

SURGERY = "forceps jaw tissue surgical grasp incision"
GERMAN = "Die Erfindung betrifft ein System und eine Vorrichtung zum Schneiden von Gewebe mit einer Zange."


def rows_for(model, tmp_path, rows):
    blank = dict.fromkeys(name for row in rows for name in row)
    return predict(
        model, samples.write_corpus(tmp_path / "new.parquet", [blank | row for row in rows])
    ).predictions


def test_a_text_gets_ranked_symbols_titles_and_evidence(cli, linear_model, corpus):
    row = cli("predict", linear_model, "--text", SURGERY, "--top", 3, "--json").json["predictions"][0]
    assert (row["labels"], row["label_titles"]) == (["A61B"], ["DIAGNOSIS; SURGERY"])
    assert len(row["ranked"]) == len(row["similar"]) == 3
    assert row["ranked_scores"] == sorted(row["ranked_scores"], reverse=True)
    known = {patent["id"]: patent for patent in pq.read_table(corpus).to_pylist()}
    for id, title in zip(row["similar"], row["similar_titles"], strict=True):
        assert (known[id]["split"], known[id]["title"]) == ("train", title)
        assert "A61B17/29" in known[id]["cpc"]
    assert "* A61B" in cli("predict", linear_model, "--text", SURGERY).out


@pytest.mark.parametrize(("options", "shown"), [([], "? forceps"), (["--json"], "\\u7a97 forceps")])
def test_a_terminal_that_lacks_a_character_still_gets_the_result(linear_model, options, shown):
    command = [sys.executable, "-m", "patray", "predict", linear_model, "--text", f"窗 {SURGERY}", *options]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert shown in done.stdout.decode("cp1252"), done.stderr


def test_one_text_loads_no_heavy_library(linear_model):
    code = f"""
import sys
from patray.cli import main
try:
    main(["predict", {str(linear_model)!r}, "--text", "-"])
finally:
    print([name for name in ("ray", "torch", "sklearn") if name in sys.modules])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], input=SURGERY, capture_output=True, text=True, check=True
    )
    assert "* A61B" in done.stdout
    assert done.stdout.endswith("[]\n")


@pytest.mark.parametrize(
    ("level", "symbol", "title"),
    [
        ("section", "A", "HUMAN NECESSITIES"),
        ("class", "A61", ""),
        ("subclass", "A61B", "DIAGNOSIS; SURGERY"),
        ("group", "A61B17", "Instruments"),
        ("subgroup", "A61B17/29", ""),
    ],
)
def test_every_level_down_to_the_model_s_own(subgroup_model, level, symbol, title):
    row = predict(subgroup_model, text=SURGERY, settings=PredictSettings(level=level, top=25)).predictions[0]
    assert (row["labels"], row["label_titles"]) == ([symbol], [title])
    assert len(set(row["ranked"])) == len(row["ranked"])
    assert sum(row["ranked_scores"]) < 1.001


def test_each_row_says_what_it_was_judged_on(linear_model, tmp_path):
    rows = [
        {"id": "c", "title": SURGERY, "abstract": "n/a", "ipc": ["F16K1/00"]},
        {"id": "a", "title": " "},
        {"id": "b", "abstract": GERMAN},
        {"id": "d", "abstract": "本发明涉及一种用于切割组织的手术器械"},
        {"id": "e", "abstract": "Whisk the eggs with sugar and bake slowly until the cake is golden."},
    ]
    short, empty, german, chinese, cake = rows_for(linear_model, tmp_path, rows)
    assert (short["id"], short["title"], short["ipc"]) == ("c", SURGERY, ["F16K1/00"])
    assert (short["views"], short["missing"]) == (["title"], ["abstract", "claims", "description"])
    assert (short["labels"], short["flags"], short["reason"]) == (["A61B"], [], None)
    assert (empty["labels"], empty["ranked"], empty["similar"]) == ([], [], [])
    assert empty["reason"].startswith("no text")
    assert "German" in german["flags"][0]
    assert "Chinese" in chinese["flags"][0]
    assert chinese["reason"]
    assert not chinese["labels"]
    assert cake["flags"] == ["unlike the training patents"]


def test_a_patent_s_result_does_not_depend_on_its_neighbours(subgroup_model, tmp_path):
    rows = samples.patents(3, seed=5)
    together = rows_for(subgroup_model, tmp_path, [rows[0] | {"claims": None}, rows[1], {"id": "x"}])[1]
    alone = rows_for(subgroup_model, tmp_path, rows[1:2])[0]
    assert together["ranked"] == alone["ranked"]
    assert together["ranked_scores"] == pytest.approx(alone["ranked_scores"], abs=2e-4)


def test_exports_and_drafts_keep_their_order_titles_and_classes(linear_model, tmp_path):
    export, draft = tmp_path / "export.csv", tmp_path / "draft.txt"
    export.write_text(f"Publication number;Title;IPC\nUS9000002B2;{SURGERY};A61B 17/29\nEP1000001A1;;\n")
    draft.write_text("Hybrid clutch\n\nAbstract\nA hybrid engine with a clutch for wheel torque.\n")
    first, second, third = predict(linear_model, [export, draft]).predictions
    assert (first["id"], first["title"], first["ipc"]) == ("US9000002", SURGERY, ["A61B17/29"])
    assert second["reason"]
    assert third["labels"] == ["B60K"]


def test_every_format_evaluates_alike(linear_model, corpus, tmp_path):
    figures = []
    for suffix in ("parquet", "csv", "jsonl", "xlsx"):
        assert predict(linear_model, corpus, out=tmp_path / f"p.{suffix}").patents == 200
        figures.append(evaluate(tmp_path / f"p.{suffix}", corpus, split="test"))
    assert figures[0]["micro_hF1"] > 0.9
    assert figures == figures[:1] * 4


def test_no_cell_becomes_a_formula(linear_model, tmp_path):
    titles = ["=1+1 forceps", "+jaw", "-jaw", "@jaw", "\t=jaw", "jaw;=1+1", "jaw\x07\r\n=1", "#N/A"]
    rows = [{"id": f"={at}", "title": title} for at, title in enumerate(titles)]
    source = samples.write_corpus(tmp_path / "in.parquet", rows)
    for suffix in ("csv", "xlsx", "jsonl"):
        predict(linear_model, source, out=tmp_path / f"p.{suffix}")
    for separator in ",;":
        with (tmp_path / "p.csv").open(encoding="utf-8-sig", newline="") as text:
            cells = [cell.strip() for row in csv.reader(text, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    sheet = load_workbook(tmp_path / "p.xlsx").active
    assert {cell.data_type for row in sheet for cell in row if cell.value} == {"s"}
    assert sheet["B2"].value == titles[0]
    assert [json.loads(line)["title"] for line in (tmp_path / "p.jsonl").read_text().splitlines()] == titles


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either patent files or --text"),
        (["--text", " "], "--text is empty"),
        (["--text", "jaw", "--level", "subgroup"], "--task subgroup"),
        (["--text", "jaw", "--top", "0"], "top"),
        (["--text", "jaw", "--field", "drawings"], "the model reads"),
        (["--text", "jaw", "--out", "p.docx"], ".parquet, .csv, .jsonl, .xlsx"),
        (["absent.xml"], "absent.xml"),
    ],
)
def test_mistakes_get_one_line(cli, linear_model, options, message):
    outcome = cli("predict", linear_model, *options)
    assert outcome.code == 2
    assert message in outcome.err.splitlines()[-1]


def test_predictions_never_replace_or_join_the_input(cli, linear_model, tmp_path):
    source = samples.write_corpus(tmp_path / "in.parquet", samples.patents(2))
    for given, out in [(source, source), (tmp_path, tmp_path / "p.csv"), (tmp_path / "*.parquet", source)]:
        assert "among the inputs" in cli("predict", linear_model, given, "--out", out).err
    assert cli("predict", linear_model, tmp_path / "*.parquet", "--out", tmp_path / "sub/p.parquet").code == 0
    assert "abstract" in pq.read_schema(source).names
