"""Does it cost accuracy to run the frozen layers once, without their dropout? Five seeds each way.

    python benchmarks/dropout.py CORPUS --out DIR

A small encoder and short texts make ten fine-tunings affordable on a CPU. Needs no Ray, and resumes.
"""

import argparse
import json
from dataclasses import asdict

import numpy as np
import torch
from scipy import sparse

from patray.artifacts import Location
from patray.classify.encoder.job import Job
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.encoder.team import Team
from patray.classify.encoder.tuning import fine_tune
from patray.classify.inputs import Input
from patray.classify.survey import survey
from patray.corpus.table import Corpus
from patray.evaluate.metrics import Truth
from patray.evaluate.significance import welch


def guessing(examples):
    """The best test micro hF1 to be had by giving every patent the commonest labels."""
    true = [labels for batch in examples.batches("test", []) for labels in batch.labels]
    commonest = sorted(examples.labels, key=examples.frequencies.get, reverse=True)[:10]
    truth = Truth(true, commonest)
    guesses = (
        sparse.csr_array(np.tile(np.arange(10) < n, (len(true), 1)).astype(np.int32)) for n in range(1, 11)
    )
    return max(truth.count(guess).metrics("subclass", commonest)["micro_hF1"] for guess in guesses)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--out", required=True)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--max-tokens", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()

    torch.set_float32_matmul_precision("medium")  # Both ways multiply in bf16 where the CPU has it.
    input = Input.of("abstract")
    examples = survey(Corpus.open(options.corpus), "subclass", "ipc", [input])
    settings = EncoderSettings(
        name=options.encoder,
        layers=options.layers,
        max_tokens=options.max_tokens,
        epochs=options.epochs,
        batch_size=32,
        learning_rate=3e-4,
        head_learning_rate=3e-3,
        prior_bias=True,
    )
    scores = {}
    for reuse in ("auto", "off"):
        job = Job.plan(
            examples, input, settings.replace(reuse=reuse), (0, 1, 2, 3, 4), Location.of(options.out)
        )
        fine_tune(job, Team(gpu=torch.cuda.is_available()))
        scores[reuse] = [100 * job.result(seed)["test"]["micro_hF1"] for seed in job.seeds]
    difference = asdict(welch(scores["auto"], scores["off"]))
    result = {"guessing": 100 * guessing(examples), "reused": scores["auto"], "with_dropout": scores["off"]}
    print(json.dumps(result | {"difference": difference}, indent=1))


if __name__ == "__main__":
    main()
