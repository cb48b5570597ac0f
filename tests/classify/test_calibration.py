import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from patray.classify.calibration import Ranking, Tree, choose, fit_logistic, sigmoid, worth
from patray.classify.fusion import Fusion, Shortlist
from patray.evaluate.ranking import calibration_error

LABELS = ["A61B", "A61K", "B60K", "G06F"]
UNCHANGED = dict.fromkeys(["section", "class", "subclass", "group", "subgroup"], (1, 0, 0))


def test_logistic_regression_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 3))
    right = rng.random(500) < sigmoid(features @ [2, -1, 0])
    expected = LogisticRegression(fit_intercept=False, tol=1e-10).fit(features, right).coef_[0]
    assert fit_logistic(features, right, np.zeros(3)) == pytest.approx(expected, abs=1e-4)


def test_an_ancestor_is_right_if_any_of_its_subclasses_is():
    confidence = Tree(LABELS, "subclass").confidence(Ranking.of(np.array([[0.5, 0.4, 0.2, 0.1]])), UNCHANGED)
    assert confidence["class"][0] == pytest.approx([0.7, 0, 0.2, 0.1])


def test_main_subgroups_exclude_each_other():
    tree = Tree(["A61B17/29", "A61B17/32", "A61B5/00"], "subgroup")
    confidence = tree.confidence(Ranking.of(np.array([[0.5, 0.3, 0.1]])), UNCHANGED)
    assert confidence["group"][0] == pytest.approx([0.8, 0, 0.1])
    assert tree.confidence(Ranking.of(np.array([[0.9, 0.8, 0.1]])), UNCHANGED)[
        "subgroup"
    ].sum() == pytest.approx(1)


def test_overconfident_scores_are_calibrated_on_other_patents():
    rng, tree = np.random.default_rng(0), Tree(LABELS, "subclass")
    logits = rng.normal(-1, 1.2, (6000, 4))
    true = [np.array(LABELS)[row].tolist() for row in rng.random(logits.shape) < sigmoid(logits)]
    seen, new = Ranking.of(sigmoid(3 * logits[:3000] + 2)), Ranking.of(sigmoid(3 * logits[3000:] + 2))
    right = tree.truth(new.columns, true[3000:], "subclass")[:, 0]
    confidence = tree.confidence(new, tree.calibrate(seen, true[:3000]))["subclass"][:, 0]
    assert calibration_error(new.probabilities[:, 0], right) > 0.15
    assert calibration_error(confidence, right) < 0.03


def test_calibration_never_reverses_a_ranking():
    tree, ranking = Tree(LABELS, "subclass"), Ranking.of(np.tile([0.9, 0.5, 0.2, 0.1], (200, 1)))
    confidence = tree.confidence(ranking, tree.calibrate(ranking, [["G06F"]] * 200))["subclass"][0]
    assert (np.diff(confidence) < 0).all()


def test_a_label_is_worth_more_when_it_opens_a_likely_section():
    tree = Tree(["A61B", "A61K", "G06F", "G06N", "G01N"], "subclass")
    values = worth(tree.confidence(Ranking.of(np.array([[0.9, 0.3, 0.28, 0.27, 0.26]])), UNCHANGED))
    assert choose(values, 0.35).tolist() == [[True, False, True, False, False]]
    assert choose(values, None).sum() == 1


def test_fusion_listens_to_the_scorer_that_knows():
    rng, frequencies = np.random.default_rng(0), np.full(50, 10)
    true = np.eye(50, dtype=bool)[rng.integers(50, size=600)]
    shortlist = Shortlist.of([true + rng.normal(0, 0.2, true.shape), rng.normal(0, 9, true.shape)])
    fusion = Fusion.fit(shortlist, np.take_along_axis(true, shortlist.columns, 1), frequencies)
    assert (fusion.rank(shortlist, frequencies).columns[:, 0] == true.argmax(axis=1)).mean() > 0.95
