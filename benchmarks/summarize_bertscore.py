"""patray's BERTScore beside the bert-score package (pip install bert-score), on a corpus's own text.

python -m benchmarks.summarize_bertscore CORPUS [--pairs 16] [--model FacebookAI/roberta-large] [--layer 17]
"""

import argparse
import json

import bert_score
import numpy as np

from patray.corpus.table import Corpus
from patray.hub import model_folder
from patray.summarize.bertscore import BertScorer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--pairs", type=int, default=16)
    parser.add_argument("--model", default="FacebookAI/roberta-large")
    parser.add_argument("--layer", type=int, default=17)
    arguments = parser.parse_args()
    rows = next(Corpus.open(arguments.corpus).batches(["abstract", "claims"], arguments.pairs)).to_pylist()
    candidates = [" ".join(row["claims"].split()[:100]) for row in rows]
    references = [row["abstract"] for row in rows]
    ours = BertScorer(arguments.model, arguments.layer).f1(candidates, references)
    peer = bert_score.BERTScorer(model_type=model_folder(arguments.model), num_layers=arguments.layer)
    theirs = peer.score(candidates, references)[2].numpy()
    gap = float(np.abs(theirs - ours).max())
    print(
        json.dumps({"pairs": len(rows), "mean_f1": round(float(np.mean(ours)), 4), "largest_difference": gap})
    )


if __name__ == "__main__":
    main()
