import csv
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from lxml import html
from scipy import stats

from patray.artifacts import Location
from patray.experiment.record import Record
from patray.experiment.report import paper, scores
from patray.experiment.report.page import report
from patray.experiment.report.table import Figure, Row, Table
from patray.recipes.recipe import load_recipe
from tests.experiment.conftest import HOSTILE


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as opened:
        return list(csv.DictReader(opened))


def test_tables_give_the_seeds_mean_deviation_and_welch_test(finished):
    baseline, summaries, _ = (
        c.values("micro_hF1") for c in Record.open(finished.out).finished("subclass-ipc")
    )
    rows = read_csv(finished.out / "tables/fields.csv")
    assert [row["Input"] for row in rows] == [
        "abstract",
        "claims:summary",
        "all fields, whole",
    ]
    assert float(rows[1]["hF1"]) == pytest.approx(100 * np.mean(summaries))
    assert float(rows[1]["hF1 sd"]) == pytest.approx(100 * np.std(summaries, ddof=1))
    assert float(rows[1]["hF1 p"]) == pytest.approx(
        stats.ttest_ind(summaries, baseline, equal_var=False).pvalue
    )
    assert rows[0]["hF1 p"] == rows[2]["hF1 p"] == ""


def test_the_page_says_what_differs_and_what_summaries_bought(finished):
    page = html.parse(finished.out / "report.html").getroot()
    notes = page.get_element_by_id("fields").text_content()
    assert "summaries are by gpt-6-luna" in notes
    assert "where the paper has roberta-base" in notes
    assert "count as misses: 1." in notes
    assert "Coverage: 98%" in page.get_element_by_id("subgroups").text_content()
    assert "cpc did not run" in page.text_content()
    assert not page.find_class("published")
    gain = read_csv(finished.out / "tables/gain.csv")[0]
    low, high = map(float, gain["95% interval"].strip("()").split(","))
    assert low < float(gain["Gain"]) < high
    assert float(gain["Cost, USD"]) == pytest.approx(finished.result["summaries"]["spent"]["dollars"])


def test_published_figures_appear_for_the_papers_data_alone(finished, tmp_path):
    out = shutil.copytree(finished.out, tmp_path / "run")
    facts = json.loads((out / "sweep.json").read_text())
    facts |= {"paper": "clef-ip", "tables": {"table8": facts["tables"]["fields"]}}
    for splits, expected in [
        (facts["corpus"]["splits"], []),
        (paper.figures()["clef-ip"]["sizes"], ["67.1", "69.2**"]),
    ]:
        facts["corpus"]["splits"] = splits
        Location.of(out / "sweep.json").write_json(facts)
        report(out)
        assert [
            row["hF1"] for row in read_csv(out / "tables/table8.csv") if row["Classifier"] == "published"
        ] == expected
    assert not (out / "tables/fields.csv").exists()


@pytest.mark.parametrize("name", ["uspto-70k", "clef-ip"])
def test_the_shipped_recipes_cover_every_published_row_and_name_no_service(name):
    recipe = load_recipe(name)
    assert recipe.summarize.backend is None
    assert paper.figures()[name]["tables"].keys() == recipe.tables.keys()
    for key, table in paper.figures()[name]["tables"].items():
        assert list(table["rows"]) == list(recipe.tables[key].inputs[: len(table["rows"])])
        assert {len(row.split()) for row in table["rows"].values()} == {
            len(paper.figures()["columns"][table["task"]])
        }


def test_seeds_that_score_alike_get_no_stars():
    assert scores.percent([0.9] * 5, [0.1] * 5).stars == scores.percent([0.9], [0.1]).stars == ""


def test_text_stays_text_in_csv_and_latex(finished):
    assert read_csv(finished.out / "tables/examples.csv")[0]["Original, first 100 words"] == f"'{HOSTILE}"
    latex = (finished.out / "tables/examples.tex").read_text()
    assert r"50\% \& \$a\_b\$ \textbackslash{}input\{x\}" in latex
    table = Table("t", "T", ["@a", "b"], [Row(["[x]\n\n^^5c", Figure(-1.5, 0.25, "*", 0.04)])])
    assert table.to_csv().splitlines()[0] == "'@a,b,b sd,b p"
    assert table.to_csv().endswith(",-1.5,0.25,0.04\r\n")
    assert r"{[}x{]} \textasciicircum{}\textasciicircum{}5c & -1.5$^{*}$ $\pm$ 0.2 \\" in table.to_latex()


def test_a_browser_shows_the_page_with_patent_text_as_text(finished, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("no Chromium on PATH")
    quiet = ["background-networking", "component-update", "sync", "gpu", "quic"]
    options = [
        "--headless",
        "--no-first-run",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}",
    ]
    options += [f"--disable-{feature}" for feature in quiet] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *options, "--dump-dom", (finished.out / "report.html").as_uri()]
    page = html.fromstring(
        subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    )
    assert page.findtext(".//title") == "patray report: small"
    assert HOSTILE in page.get_element_by_id("examples").text_content()
    assert len(page.xpath("//svg")) == 2
    assert not page.xpath("//script | //img | //*[@src]")
    assert all(link.startswith(("#", "data:")) for link in page.xpath("//@href"))
