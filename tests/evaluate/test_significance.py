import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from patray.evaluate.significance import hf1_gain, welch


@given(st.integers(0, 10**6), st.integers(2, 8), st.integers(2, 8))
def test_welch_matches_scipy(seed, runs, baseline_runs):
    rng = np.random.default_rng(seed)
    scores, baseline = rng.normal(0.62, 0.01, runs).tolist(), rng.normal(0.6, 0.02, baseline_runs).tolist()
    ours, theirs = welch(scores, baseline), stats.ttest_ind(scores, baseline, equal_var=False)
    assert (ours.p, ours.low, ours.high) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))
    assert len(ours.stars) == int(theirs.pvalue < 0.05) + int(theirs.pvalue < 0.01)


@pytest.mark.parametrize(
    ("scores", "baseline"),
    [([0.9], [0.1]), ([0.9], [0.1, 0.11, 0.12]), ([0.9] * 5, [0.1] * 5), ([0.3, 0.1 + 0.2] * 2, [0.7] * 4)],
)
def test_one_seed_or_seeds_that_score_alike_show_nothing(scores, baseline):
    assert (welch(scores, baseline).p, welch(scores, baseline).stars) == (None, "")


def test_the_gains_interval_matches_a_paired_bootstrap():
    rng = np.random.default_rng(0)
    true = rng.integers(3, 9, 1000)
    sides = []
    for skill in (0.65, 0.6):
        hits = rng.binomial(true, skill)
        sides.append(np.stack([hits, hits + rng.poisson(2, 1000), true], axis=1))

    def f1(counts):
        return 2 * counts[:, 0].sum() / counts[:, 1:].sum()

    draws = [f1(sides[0][rows]) - f1(sides[1][rows]) for rows in rng.integers(0, 1000, (2000, 1000))]
    gain = hf1_gain(sides[0][None], sides[1][None])
    assert (gain.low, gain.high) == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.002)
