"""Learning a profile: fusion weights, calibration, threshold and limits, from validation patents alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from patray.classify.arrays import Flags
from patray.classify.calibration import Ranking, Tree, choose, worth
from patray.classify.features import Features
from patray.classify.fusion import Fusion, Shortlist
from patray.classify.model import Profile
from patray.classify.scorers import Parts
from patray.classify.views import likely_selections
from patray.evaluate.metrics import Truth

TrueLabels = Sequence[Sequence[str]]
Validation = Sequence[tuple[Features, TrueLabels]]

_THRESHOLDS = [step / 40 for step in range(4, 37)]
_NEIGHBOURS = 2
_OUTLIERS = 0.01
_ENOUGH_PATENTS = 200


def fit_profiles(parts: Parts, valid: Validation) -> list[Profile]:
    """One for each likely selection of views, so that a bare title is judged as validation's titles were."""
    profiles = []
    for names in likely_selections(parts.card.views):
        if shown := _show_only(names, valid):
            profiles.append(_fit_profile(parts, names, shown))
    return profiles


def encoder_profile(
    parts: Parts, valid: Validation, ranking: Ranking, true: TrueLabels, result: dict[str, object]
) -> Profile:
    """From a run's saved validation scores. Its threshold and figures stay as the run had them."""
    card = parts.card
    return Profile.parse(
        {
            "views": [view.name for view in card.views],
            "calibration": Tree(card.labels, card.task).calibrate(ranking, true),
            "threshold": result["threshold"],
            "valid": result["valid"],
            **_limits(parts, valid),
        }
    )


def _show_only(names: Sequence[str], valid: Validation) -> Validation:
    """The patents that have all these views or, if those are few, any."""
    present = [f.present()[:, [view.name in names for view in f.views]] for f, _ in valid]
    complete, partial = ([test(flags, axis=1) for flags in present] for test in (np.all, np.any))
    enough = min(_ENOUGH_PATENTS, sum(map(np.count_nonzero, partial)) / 2)
    chosen = complete if sum(map(np.count_nonzero, complete)) >= enough else partial
    return [
        (features.select(names, rows), [true[row] for row in rows.tolist()])
        for (features, true), rows in zip(valid, map(np.flatnonzero, chosen), strict=True)
        if len(rows)
    ]


def _fit_profile(parts: Parts, names: tuple[str, ...], valid: Validation) -> Profile:
    card = parts.card
    tree, frequencies = Tree(card.labels, card.task), np.array(list(card.frequencies.values()))
    true = [labels for _, batch in valid for labels in batch]
    shortlist = Shortlist.join([parts.shortlist(f.vectors(parts.vocabulary)) for f, _ in valid])
    fusion = Fusion.fit(shortlist, tree.truth(shortlist.columns, true, card.task), frequencies)
    ranking = fusion.rank(shortlist, frequencies)
    calibration = tree.calibrate(ranking, true)
    values, truth = worth(tree.confidence(ranking, calibration)), Truth(true, card.labels)

    def decided(threshold: float | None) -> sparse.csr_array:
        chosen: Flags = choose(values, threshold)
        places = (np.nonzero(chosen)[0], ranking.columns[chosen])
        return sparse.csr_array((np.ones(chosen.sum(), np.int32), places), (len(true), len(card.labels)))

    threshold = None
    if card.task == "subclass":
        counts = np.array([truth.count_patents(decided(candidate)).sum(axis=0) for candidate in _THRESHOLDS])
        # The curve is flat and rough at its top, so each threshold is judged with its neighbours.
        curve = np.pad(counts[:, 0] / counts[:, 1:].sum(axis=1), _NEIGHBOURS, "edge")
        smooth = np.convolve(curve, np.ones(2 * _NEIGHBOURS + 1), "valid")
        ties = np.flatnonzero(smooth >= smooth.max() - 1e-12)
        threshold = _THRESHOLDS[ties[len(ties) // 2]]
    metrics = truth.count(decided(threshold)).metrics(card.task, card.labels)
    return Profile(
        views=names,
        fusion=fusion,
        calibration=calibration,
        threshold=threshold,
        valid=metrics,
        **_limits(parts, valid),
    )


def _limits(parts: Parts, valid: Validation) -> dict[str, Any]:
    rarities = np.concatenate([features.rarity(parts.vocabulary) for features, _ in valid])
    shares = np.concatenate([features.familiarity(parts.vocabulary) for features, _ in valid])
    return {
        "high_rarity": np.quantile(rarities, 1 - _OUTLIERS, axis=0).tolist(),
        "low_familiarity": float(np.quantile(shares, _OUTLIERS)),
    }
