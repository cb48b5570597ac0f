"""What a sweep adds for each seed after the first, beside a Ray Train run that does nothing.

    python -m benchmarks.sweep

roberta-base trains for two epochs on six one-line patents, so the time from one seed's result to the next
is nearly all overhead: restoring weights, a checkpoint, scoring, storing and reporting to Tune.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import ray.train
from ray.train.torch import TorchTrainer

from patray.workflow.stages import run
from tests import samples


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        corpus = samples.write_corpus(folder / "patents.parquet", samples.patents(10))
        (folder / "recipe.toml").write_text("encoder.epochs = 2\ntables.one.inputs = ['title']")
        run(folder / "recipe.toml", corpus=corpus, out=folder / "run", until="sweep")
        trial = next(folder.glob("run/trials/*/seed-4")).parent
        gaps = np.diff([file.stat().st_mtime for file in sorted(trial.glob("seed-*/result.json"))])
        start = time.perf_counter()
        TorchTrainer(lambda: None, run_config=ray.train.RunConfig(storage_path=scratch)).fit()
        bare = time.perf_counter() - start
    print(json.dumps({"seconds_a_seed": gaps.round(2).tolist(), "bare_ray_train_seconds": round(bare, 1)}))


if __name__ == "__main__":
    main()
