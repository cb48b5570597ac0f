import pytest

from patray import api
from tests import samples

TRUTH = [
    {"id": "US1000001", "cpc": ["Y10T"], "ipc": ["G06F16/22"], "main_ipc": "G06F16/22", "split": "test"},
    {
        "id": "US1000002",
        "cpc": ["Y10T"],
        "ipc": ["A61B17/29", "H04L"],
        "main_ipc": "A61B17/29",
        "split": "train",
    },
    {"id": "US1000003", "cpc": ["Y10T"], "ipc": [], "main_ipc": None, "split": "test"},
    {"id": "US1000004", "cpc": ["Y10T"], "ipc": ["B60K6/48"], "main_ipc": "B60K6/48", "split": "test"},
]


@pytest.fixture
def score(cli, tmp_path):
    truth = samples.write_corpus(tmp_path / "truth.parquet", TRUTH)

    def run(rows, *options):
        file = samples.write_corpus(
            tmp_path / "p.parquet", [{"id": id, "labels": labels, "scheme": "ipc"} for id, labels in rows]
        )
        return cli("evaluate", file, "--truth", truth, "--json", *options)

    return run


def test_only_predicted_patents_with_labels_are_scored(score):
    rows = [("US 1,000,001 B2", ["G06K"]), ("US1000002", ["A61B"]), ("US1000003", ["A61B"]), ("draft", [])]
    found = score(rows).json
    assert [found[key] for key in ("scheme", "patents", "unlabelled", "not_in_truth")] == ["ipc", 2, 1, 1]
    assert (found["micro_hP"], found["micro_hR"], found["micro_F1"]) == pytest.approx((5 / 6, 5 / 9, 0.4))
    assert (found["macro_F1"], found["macro_over"][:12]) == (0.25, "the 4 labels")
    assert score(rows, "--split", "test").json["micro_hF1"] == pytest.approx(2 / 3)


def test_subgroups_are_recognised_and_can_be_scored_as_subclasses(score):
    rows = [("US1000001", ["G06F16/22"]), ("US1000002", ["A61B17/00"]), ("US1000004", [])]
    assert (score(rows).json["Acc"], score(rows).json["hAcc"]) == pytest.approx((1 / 3, 9 / 15))
    assert score(rows, "--task", "subclass").json["micro_P"] == 1


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([("US1000001", ["G06"])], [], "which is no subclass"),
        ([("US1000001", ["G06F"])] * 2, [], "more than one row"),
        ([("US1000001", ["G06F"])], ["--scheme", "cpc"], "holds IPC symbols"),
        ([("other", ["G06F"])], [], "no patent of"),
    ],
)
def test_what_cannot_be_scored_is_refused(score, rows, options, message):
    outcome = score(rows, *options)
    assert (outcome.code, message in outcome.err) == (2, True)


def test_every_form_of_predictions_scores_alike(corpus, tmp_path):
    api.train(corpus, tmp_path / "model", api.TrainSettings(method="linear", scheme="ipc"))
    found = []
    for suffix in ("parquet", "csv", "jsonl", "xlsx"):
        api.predict(tmp_path / "model", corpus, out=tmp_path / f"p.{suffix}")
        found.append(api.evaluate(tmp_path / f"p.{suffix}", corpus, split="test"))
    assert (found[0]["patents"], found[0]["scheme"], found[0]["R@5"]) == (40, "ipc", 1)
    assert found[1:] == [pytest.approx(found[0], abs=1e-4)] * 3
