"""A small corpus cut from a large one, to try a recipe before paying for all of it."""

from collections import Counter

import pyarrow as pa

from patray.artifacts import Location, fingerprint
from patray.classify.examples import SPLITS
from patray.classify.survey import split_of
from patray.corpus.table import Corpus


def split_sizes(corpus: Corpus) -> dict[str, int]:
    names: Counter[object] = Counter()
    for batch in corpus.batches(["split"], 65536):
        names.update(batch["split"].to_pylist())
    return {split: sum(n for name, n in names.items() if split_of(name) == split) for split in SPLITS}


def first_patents(corpus: Corpus, limit: int, parent: Location) -> Corpus:
    """The first `limit` patents, taken from each split in proportion, as a corpus below `parent`."""
    corpus.require(["split"])
    sizes = split_sizes(corpus)
    if limit >= sum(sizes.values()):
        return corpus
    folder = parent / fingerprint(corpus.fingerprint, limit)
    if not (folder / "_done").exists():
        wanted = {split: max(round(limit * size / sum(sizes.values())), 1) for split, size in sizes.items()}
        wanted["train"] = max(limit - wanted["valid"] - wanted["test"], 1)
        for index, piece in enumerate(corpus.pieces()):
            rows = []
            for row, name in enumerate(pa.concat_tables(piece.batches(["split"]))["split"].to_pylist()):
                if wanted.get(split := split_of(name) or "", 0) > 0:
                    wanted[split] -= 1
                    rows.append(row)
            if rows:
                table = pa.concat_tables(piece.batches(corpus.columns)).take(rows)
                (folder / f"part-{index:05}.parquet").write_table(table)
        (folder / "_done").write_bytes(b"")
    return Corpus.open(folder)
