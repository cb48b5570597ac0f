"""Scoring summaries over Ray Data, once for each state of a corpus and its summaries."""

import heapq
import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from patray import runtime
from patray.artifacts import Location, Place, fingerprint
from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.hub import model_folder, portable_name
from patray.progress import Progress
from patray.summarize.quality import COPIED_RUN, Pairing, Scorer, figures, rank
from patray.summarize.reader import Summaries
from patray.summarize.settings import QualitySettings

_BATCH = 32
_SMALL = 256
"""Patents. So few are scored in this process sooner than Ray Data starts."""


def summary_quality(
    corpus: "Place | Corpus",
    summaries: "Place | Summaries",
    field: str,
    prompt_name: str,
    model: str,
    settings: QualitySettings | None = None,
) -> dict[str, Any]:
    """Word counts, ROUGE-1, ROUGE-L and BERTScore F1 against the abstract, and the share that is copied.

    `patents` says how many were scored: those of the sample that have an abstract and a current summary.
    `copies` and `note` say when the model copies instead of summarizing.
    """
    corpus, summaries, settings = (
        Corpus.open(corpus),
        Summaries.open(summaries),
        settings or QualitySettings(),
    )
    corpus.require([field, "abstract"])
    table = field, prompt_name, model
    state = fingerprint(corpus.fingerprint, summaries.fingerprint(*table), settings, COPIED_RUN)
    cached = summaries.location / f"_quality/{state}.json"
    if cached.exists():
        return cached.read_json()
    check_quality(settings)
    sample = None
    if settings.sample and settings.sample < corpus.rows:
        ids = (patent for batch in corpus.batches(["id"], 10_000) for patent in batch["id"].to_pylist())
        sample = frozenset(heapq.nsmallest(settings.sample, summaries.holding(*table, ids), key=rank))
    pairing, total = Pairing(summaries, table, sample), corpus.rows if sample is None else len(sample)
    here = total <= _SMALL and corpus.rows <= runtime.LOCAL_ROWS and not runtime.is_cluster()
    sums: Counter[str] = Counter()
    with Progress(f"Scoring summaries of {field}", total) as bar:
        for row in (_score_here if here else _score_on_ray)(corpus, pairing, settings, total):
            sums.update(row)
            bar.update(sums["patents"])
    result = {"field": field, "prompt": prompt_name, "model": model, **figures(sums, settings)}
    result |= {"bertscore_model": settings.bertscore_model or None, "sampled": sample is not None}
    with suppress(OSError):  # Someone else's summaries may be read-only.
        cached.write_json(result)
    return result


def check_quality(settings: QualitySettings) -> None:
    """Refuse an unknown BERTScore model or layer, without loading weights."""
    if name := settings.bertscore_model:
        config = (Location.of(model_folder(name, weights=False)) / "config.json").read_json()
        layers = config.get("num_hidden_layers", config.get("n_layers", settings.bertscore_layer))
        if settings.bertscore_layer > layers:
            raise UsageError(
                f"bertscore_layer is {settings.bertscore_layer}, but '{name}' has {layers} layers"
            )


def _score_here(
    corpus: Corpus, pairing: Pairing, settings: QualitySettings, _: int
) -> Iterator[dict[str, float]]:
    scorer = Scorer(settings)
    for piece in corpus.pieces():
        for pairs in pairing.pairs(piece):
            for start in range(0, len(pairs), _BATCH):
                yield from scorer(pairs.slice(start, _BATCH)).to_pylist()


def _score_on_ray(
    corpus: Corpus, pairing: Pairing, settings: QualitySettings, total: int
) -> Iterator[dict[str, float]]:
    import ray.data

    runtime.require("scoring summaries")
    runtime.require_shared_storage(corpus.location, pairing.summaries.location)
    offer, heavy = runtime.capacity(), bool(settings.bertscore_model)
    if heavy:
        settings = settings.replace(bertscore_model=portable_name(str(settings.bertscore_model)))
    gpus = int(heavy and offer.gpus > 0)
    workers = max(min(offer.gpus if gpus else offer.cpus, total // 500), 1)
    options: dict[str, Any] = {"num_cpus": 0.5, "num_gpus": gpus}
    if heavy and not gpus:
        # Each copy of the model takes gigabytes, so a few workers use several threads each.
        threads = min(max(node.cpus for node in offer.nodes), 8)
        workers = max(min(workers, offer.cpus // threads), 1)
        options = {
            "num_cpus": threads // 2 or 0.5,
            "runtime_env": {"env_vars": {"OMP_NUM_THREADS": str(threads)}},
        }

    def read(batch: pa.Table) -> Iterator[pa.Table]:
        for piece in batch["piece"].to_pylist():
            yield from pairing.pairs(pickle.loads(piece))

    items = [{"piece": pickle.dumps(piece)} for piece in corpus.pieces()]
    pairs = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
        read, batch_size=None, batch_format="pyarrow", num_cpus=0.5
    )
    pairs.context.target_max_block_size = 64 << 10  # A minute of work for a CPU, so that progress shows.
    scored = pairs.map_batches(
        Scorer,
        batch_size=_BATCH,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers),
        fn_constructor_args=(settings,),
        **options,
    )
    for batch in scored.iter_batches(batch_size=None, batch_format="pyarrow"):
        yield from batch.to_pylist()
