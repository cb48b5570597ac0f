"""The linear classifier on whole fields, which every table shows beside its encoders."""

import time
from dataclasses import dataclass

from patray import __version__
from patray.artifacts import Location, fingerprint
from patray.classify.examples import Examples
from patray.classify.inputs import Input
from patray.classify.trial import Trial
from patray.evaluate.assess import Judge, Scored
from patray.evaluate.decisions import keep_likely

LINEAR = "TF-IDF, linear"


@dataclass(frozen=True)
class Baseline(Trial):
    """It has no randomness to speak of, so it runs once."""

    @staticmethod
    def plan(examples: Examples, input: Input, parent: Location, judge: Judge) -> "Baseline":
        key = fingerprint(
            examples.fingerprint(input), LINEAR, __version__, judge.at_least_one, judge.threshold
        )
        return Baseline(examples, input, judge, (0,), parent / key)

    def run(self) -> None:
        from patray.classify.fitting import fit_linear

        started = time.monotonic()
        scorer = fit_linear(self.examples, self.input)
        scored = {}
        for split in ("valid", "test"):
            parts = []
            for batch in self.examples.batches(split, [self.input]):
                scores = scorer.scores([text or "" for text in batch.texts[self.input.name]])
                parts.append(Scored(batch.ids, batch.labels, keep_likely(scores)))
            scored[split] = Scored.join(parts)
        self.judge.record(self.run_folder(0), scored, seed=0, seconds=time.monotonic() - started)
