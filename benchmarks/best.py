"""What each part of `best` contributes, how well a model is calibrated, and how soon one text is answered.

python benchmarks/best.py parts CORPUS WORK [ipc|cpc|subgroup]...
python benchmarks/best.py test MODEL TEST_CORPUS
python benchmarks/best.py text MODEL
"""

import shelve
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy import sparse

from patray.artifacts import Location, fingerprint
from patray.classify import shards
from patray.classify.calibration import Tree, choose, worth
from patray.classify.fitting import Fitting
from patray.classify.fusion import Fusion, Shortlist
from patray.classify.inputs import Input
from patray.classify.predict.pipeline import predict
from patray.classify.scorers import Parts
from patray.classify.settings import DEFAULT_EMBEDDER
from patray.classify.survey import survey
from patray.classify.views import View
from patray.corpus.table import Corpus
from patray.evaluate.metrics import Truth
from patray.evaluate.predictions import evaluate
from patray.evaluate.ranking import calibration_error

FIELDS = ["title", "abstract", "claims", "description"]
SCORERS = ["linear", "meaning", "context"]
TASKS = {"ipc": ("subclass", "ipc"), "cpc": ("subclass", "cpc"), "subgroup": ("subgroup", "ipc")}
FOLDS = 5
THRESHOLDS = np.arange(0.2, 0.6, 0.025)
# The scorers, the fields shown, and whether the decision looks at the hierarchy.
VARIANTS = [
    (SCORERS, FIELDS, True),
    (SCORERS, FIELDS, False),
    *(([name for name in SCORERS if name != lacking], FIELDS, True) for lacking in SCORERS),
    *(([name], FIELDS, True) for name in SCORERS),
    *((SCORERS, FIELDS[:count], True) for count in (3, 2, 1)),
]


class Remembering:
    """An embedder that keeps its work on disk, so that three tasks pay for each text once."""

    def __init__(self, embedder, shelf):
        self.embedder, self.shelf = embedder, shelf

    def embed(self, texts, tokens):
        keys = [fingerprint(text, tokens) for text in texts]
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in self.shelf}
        self.shelf.update(zip(new, self.embedder.embed(list(new.values()), tokens), strict=True))
        return np.array([self.shelf[key] for key in keys])


def parts(corpus, work, *names):
    """Scorers are fitted on the training split. All else is cross-validated on the validation split."""
    Path(work).mkdir(parents=True, exist_ok=True)
    inputs, load = [Input.of(field) for field in FIELDS], shards.load_embedder
    with shelve.open(f"{work}/embeddings") as shelf:
        shards.load_embedder = lambda folder: Remembering(load(folder), shelf)
        for name in names or TASKS:
            examples = survey(Corpus.open(corpus), *TASKS[name], inputs, complete=False)
            facts = {"method": "best", "scorers": SCORERS, "embedder": DEFAULT_EMBEDDER}
            fitting = Fitting.plan(examples, [*map(View.of, inputs)], Location.of(work) / name, **facts)
            if not (fitting.folder / "context.safetensors").exists():
                fitting.fit_scorers(lambda step, items, *_: list(map(step, items)))
            print(f"{name}: {len(examples.labels)} labels, {fitting.card.patents}")
            compare(fitting)


def compare(fitting):
    model, valid = Parts(fitting.folder, fitting.card), fitting.validation()
    true = [labels for _, batch in valid for labels in batch]
    opinions = {}
    for scorers, fields, hierarchical in VARIANTS:
        if len(fields) not in opinions:
            batches = [f.select(fields, np.arange(len(own))).vectors(model.vocabulary) for f, own in valid]
            scores = [np.concatenate([scorer.scores(batch) for batch in batches]) for scorer in model.scorers]
            opinions[len(fields)] = dict(zip(SCORERS, scores, strict=True))
        shortlist = Shortlist.of([opinions[len(fields)][name] for name in scorers])
        metrics, error = cross_validate(fitting.card, shortlist, true, hierarchical)
        variant = f"{'+'.join(scorers)} on {'+'.join(fields)}{'' if hierarchical else ', flat decision'}"
        print(f"  {variant:75} hF1 {metrics['micro_hF1']:.1%}  F1 {metrics['micro_F1']:.1%}  ECE {error:.3f}")


def cross_validate(card, shortlist, true, hierarchical):
    tree, truth = Tree(card.labels, card.task), Truth(true, card.labels)
    frequencies = np.array(list(card.frequencies.values()))
    decided, confidences, right = np.zeros((len(true), len(card.labels)), np.int32), [], []
    for fold in range(FOLDS):
        held = np.arange(len(true)) % FOLDS == fold
        seen = replace(shortlist, columns=shortlist.columns[~held], values=shortlist.values[~held])
        seen_true = [true[row] for row in np.flatnonzero(~held)]
        fusion = Fusion.fit(seen, tree.truth(seen.columns, seen_true, card.task), frequencies)
        ranking = fusion.rank(shortlist, frequencies)
        confidence = tree.confidence(ranking, tree.calibrate(fusion.rank(seen, frequencies), seen_true))
        values = worth(confidence) if hierarchical else confidence[card.task]
        best = -1
        for threshold in THRESHOLDS if card.task == "subclass" else [None]:
            chosen = np.zeros_like(decided)
            np.put_along_axis(chosen, ranking.columns, choose(values, threshold), 1)
            hits, *sizes = truth.count_patents(sparse.csr_array(chosen))[~held].sum(axis=0)
            if hits / sum(sizes) > best:
                best, decided[held] = hits / sum(sizes), chosen[held]
        confidences += confidence[card.task][held, 0].tolist()
        right += tree.truth(ranking.columns[:, :1], true, card.task)[held, 0].tolist()
    metrics = truth.count(sparse.csr_array(decided)).metrics(card.task, card.labels)
    return metrics, calibration_error(confidences, right)


def test(model, corpus):
    """Beside each calibration error stands what a perfectly calibrated model would show on so few patents."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        shown, out = Path(scratch, "shown.parquet"), Path(scratch, "out.parquet")
        for fields in (FIELDS, FIELDS[:2], FIELDS[:1]):
            pq.write_table(pq.read_table(corpus, columns=["id", *fields]), shown)
            started = time.monotonic()
            result = predict(model, shown, out=out)
            seconds, metrics = time.monotonic() - started, evaluate(out, corpus)
            top = np.array([row[0] for row in pq.read_table(out)["ranked_scores"].to_pylist() if row])
            noise = [calibration_error(top, rng.random(len(top)) < top) for _ in range(1000)]
            figures = "  ".join(
                f"{n} {metrics[n]:.1%}" for n in ("micro_hF1", "micro_F1", "P@1", "R@3", "R@5")
            )
            print(
                f"{'+'.join(fields)}: {figures}  calibration error {metrics['calibration_error']:.3f} "
                f"(noise: median {np.median(noise):.3f}, 95% under {np.quantile(noise, 0.95):.3f})  "
                f"{seconds:.0f} s  flagged {dict(result.flagged)}  unclassified {dict(result.unclassified)}"
            )


def text(model):
    """The whole command, beside a Python that only imports the libraries that it needs."""
    commands = {
        "predict": ["-m", "patray", "predict", model, "--text", "A forceps whose jaws seal and cut tissue"],
        "imports": ["-c", "import pyarrow.parquet, scipy.sparse, pydantic, typer"],
    }
    for name, arguments in commands.items():
        times = []
        for _ in range(3):
            started = time.monotonic()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            times.append(time.monotonic() - started)
        print(f"{name}: median {np.median(times):.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    steps = {"parts": parts, "test": test, "text": text}
    if len(sys.argv) < 3 or sys.argv[1] not in steps:
        sys.exit(__doc__)
    steps[sys.argv[1]](*sys.argv[2:])
