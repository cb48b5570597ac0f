"""Both of the paper's recipes from end to end, on a stand-in for their data. It checks that every cell fills.

    python -m benchmarks.recipes CORPUS --out DIR

CORPUS needs full text, CPC and IPC. The summarizer is a loopback server and the encoder is tiny, so the
scores say nothing about the paper.
"""

import argparse
import csv
import json
import time
from collections import Counter
from pathlib import Path

from patray.corpus.table import Corpus
from patray.workflow.stages import run
from tests import samples
from tests.fake_openai import FakeOpenAI

SIZES = {"train": 360, "valid": 70, "test": 70}


def draw(corpus):
    """500 patents with both schemes. Half have the commonest main subgroups, so that task has labels too."""
    columns = ["id", "split", "cpc", "ipc", "main_ipc"]
    rows = [
        row for batch in corpus.batches(columns) for row in batch.to_pylist() if row["cpc"] and row["ipc"]
    ]
    common = Counter(row["main_ipc"] for row in rows if row["split"] == "train")
    chosen = set()
    for split, size in SIZES.items():
        ranked = sorted(
            (row for row in rows if row["split"] == split), key=lambda row: -common[row["main_ipc"]]
        )
        rest = sorted(ranked[size // 2 :], key=rows.index)
        chosen |= {row["id"] for row in ranked[: size // 2] + rest[: size - size // 2]}
    return [
        row for batch in corpus.batches(corpus.columns) for row in batch.to_pylist() if row["id"] in chosen
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--encoder", default="google/bert_uncased_L-2_H-128_A-2")
    options = parser.parse_args()
    corpus = options.out / "patents.parquet"
    if not corpus.exists():
        samples.write_corpus(corpus, draw(Corpus.open(options.corpus)))
    changes = [
        f"encoder.name={options.encoder}",
        "encoder.layers=1",
        "encoder.epochs=3",
        "encoder.prior_bias=true",
    ]
    changes += ["encoder.learning_rate=1e-3", "encoder.head_learning_rate=1e-2", "quality.sample=100"]
    changes += [f"quality.bertscore_model={options.encoder}", "quality.bertscore_layer=2"]
    changes += [f"data.summaries={options.out / 'summaries'}"]
    with FakeOpenAI() as server:
        for name in ("uspto-70k", "clef-ip"):
            start, summarizer = time.perf_counter(), {"backend": "openai", "base_url": server.url}
            result = run(name, corpus=corpus, out=options.out / name, changes=changes, summarizer=summarizer)
            cells = Counter()
            for file in (options.out / name / "tables").glob("table*.csv"):
                for row in csv.DictReader(file.read_text("utf-8-sig").splitlines()):
                    figures = [cell for column, cell in row.items() if not column.endswith((" sd", " p"))]
                    cells.update(
                        "empty" if cell in ("", "failed", "not run", "not computed") else "filled"
                        for cell in figures
                    )
            facts = {key: result[key] for key in ("patents", "trained", "skipped", "failures")}
            print(
                json.dumps(
                    {"recipe": name, **facts, "cells": cells, "seconds": round(time.perf_counter() - start)}
                )
            )


if __name__ == "__main__":
    main()
