import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from patray.evaluate.assess import Judge, Scored
from patray.evaluate.decisions import THRESHOLDS, decide, keep_likely
from patray.evaluate.metrics import Counts, count_sets
from patray.evaluate.ranking import RankTally, calibration_error
from patray.taxonomy.hierarchy import at_level, path

SUBCLASSES = ["A61B", "A61K", "A01B", "G06F", "G06K", "H04L", "Y10T"]
TRAINED = SUBCLASSES[:5]
SUBGROUPS = ["A61B17/29", "A61B17/00", "A61B5/00", "A61K9/20", "G06F16/22"]
pairs = st.lists(
    st.tuples(st.sets(st.sampled_from(TRAINED)), st.sets(st.sampled_from(SUBCLASSES), min_size=1)), min_size=1
)


def expand(labels):
    return {label[:length] for label in labels for length in (1, 3, 4)}


@given(pairs)
def test_subclass_figures_match_scikit_learn(rows):
    predicted, true = zip(*rows, strict=True)
    ours = count_sets(predicted, true).metrics("subclass", TRAINED)
    for prefix, grow in (("h", expand), ("", set)):
        names = sorted(grow(SUBCLASSES))
        y, p = (
            MultiLabelBinarizer(classes=names).fit_transform(map(grow, side)) for side in (true, predicted)
        )
        theirs = metrics.precision_recall_fscore_support(y, p, average="micro", zero_division=0)[:3]
        assert [ours[f"micro_{prefix}{name}"] for name in ("P", "R", "F1")] == pytest.approx(theirs)
        known = [names.index(name) for name in grow(TRAINED)]
        for suffix, columns in (("", known), ("_present", [i for i in known if y[:, i].any()])):
            macro = metrics.f1_score(y, p, labels=columns, average="macro", zero_division=0) if columns else 0
            assert ours[f"macro_{prefix}F1{suffix}"] == pytest.approx(macro)


@given(st.lists(st.tuples(st.sampled_from(SUBGROUPS), st.sampled_from(SUBGROUPS)), min_size=1))
def test_subgroup_accuracy_matches_scikit_learn_and_hacc_is_micro_hf1(rows):
    predicted, true = zip(*rows, strict=True)
    ours = count_sets([[p] for p in predicted], [[t] for t in true]).metrics("subgroup", SUBGROUPS)
    assert ours["Acc"] == pytest.approx(metrics.accuracy_score(true, predicted))
    assert ours["hAcc"] == pytest.approx(ours["micro_hF1"])
    macro = metrics.f1_score(true, predicted, labels=SUBGROUPS, average="macro", zero_division=0)
    assert ours["macro_F1"] == pytest.approx(macro)


@given(pairs, pairs)
def test_counts_add_up_over_batches(first, second):
    total = Counts()
    for rows in (first, second):
        total.add(count_sets(*zip(*rows, strict=True)))
    assert total == count_sets(*zip(*first, *second, strict=True))


def test_a_near_miss_earns_its_shared_ancestors():
    assert count_sets([["G06K"]], [["G06F"]]).metrics("subclass", TRAINED)["micro_hF1"] == pytest.approx(
        2 / 3
    )
    assert count_sets([["A61B17/00"]], [["A61B17/29"]]).metrics("subgroup", SUBGROUPS)["hAcc"] == 0.8
    assert path("A61B17/00") == ("A", "A61", "A61B", "A61B17", "A61B17/00")
    assert at_level("G06F", "group") is None


def test_a_label_that_training_never_saw_is_a_miss():
    figures = count_sets([["A61B"]], [["A61B", "Y10T"]]).metrics("subclass", ["A61B"])
    assert (figures["micro_P"], figures["micro_R"], figures["micro_hR"]) == (1, 0.5, 0.5)


@given(st.integers(0, 1000), st.sampled_from(THRESHOLDS), st.booleans())
def test_kept_scores_decide_as_the_dense_ones_do(seed, threshold, at_least_one):
    dense = (np.random.default_rng(seed).random((20, 12)) ** (1 + seed % 60)).astype(np.float32)
    expected = dense >= np.float32(threshold)
    expected[np.arange(20), dense.argmax(axis=1)] |= at_least_one
    assert (decide(keep_likely(dense), threshold, at_least_one).toarray() == expected).all()


def test_the_threshold_comes_from_validation_alone(tmp_path):
    from patray.artifacts import Location

    scores = sparse.csr_array(np.array([[0.75, 0.65]], np.float32))
    scored = {"valid": Scored(["v"], [("A61B",)], scores), "test": Scored(["t"], [("A61B", "G06F")], scores)}
    result = Judge("subclass", {"A61B": 12, "G06F": 3}).record(Location.of(tmp_path), scored)
    assert [point["threshold"] for point in result["curve"]] == list(THRESHOLDS)
    assert result["threshold"] == 0.7
    assert result["test"]["micro_R"] == 0.5
    assert result["sections"] == {"A": {"f1": 1, "true": 1}, "G": {"f1": 0, "true": 1}}
    assert result["frequencies"] == {"10-99": {"f1": 1, "true": 1}, "1-9": {"f1": 0, "true": 1}}


def test_ranking_figures():
    tally = RankTally()
    tally.add(["A61B", "G06F", "H04L"], 0.95, {"A61B", "H04L"})
    tally.add(["G06F"], 0.25, {"A61B"})
    expected = {
        "P@1": 0.5,
        "P@3": 1 / 3,
        "P@5": 0.2,
        "R@1": 0.25,
        "R@3": 0.5,
        "R@5": 0.5,
        "calibration_error": 0.15,
    }
    assert tally.metrics() == pytest.approx(expected)
    assert calibration_error([0.75] * 4 + [1.0], [1, 1, 1, 0, 1]) == 0
