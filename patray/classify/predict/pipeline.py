"""`predict`: in this process for a text or a few files, and streamed over Ray Data for a corpus."""

import pickle
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from patray import runtime
from patray.artifacts import Location, Place
from patray.classify.model import Card
from patray.classify.predict import sources
from patray.classify.predict.output import check_output, describe, write_predictions
from patray.classify.predict.rows import INVENTED, Predictor, spans_of
from patray.classify.predict.summaries import Supply
from patray.classify.settings import PredictSettings
from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.progress import Progress, say
from patray.summarize.settings import SummarizeSettings
from patray.taxonomy.hierarchy import LEVELS

if TYPE_CHECKING:
    from patray.corpus.settings import PrepareSettings

MOST_SHOWN = 10_000
# A cluster's head is too small for a neural model to read more.
_HEAD_ROWS = 256


@dataclass
class PredictResult:
    model: str
    scheme: str
    level: str
    out: str | None
    notice: str | None
    patents: int = 0
    unclassified: Counter[str] = field(default_factory=Counter)
    """By reason. They have a row, without symbols."""
    flagged: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, int] = field(default_factory=dict)
    """Records that could not be read as a patent, by reason. They have no row."""
    summaries: dict[str, Any] | None = None
    predictions: list[dict[str, Any]] = field(default_factory=list)
    """The rows, where no file was named for them."""

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __str__(self) -> str:
        if self.predictions:
            return "\n\n".join(map(describe, self.predictions))
        lines = [f"{self.out}: {self.patents:,} patents, {self.scheme.upper()} {self.level} symbols"]
        lines += [f"  {count:,} not classified: {reason}" for reason, count in self.unclassified.items()]
        lines += [f"  {n:,} flagged: {flag}" for flag, n in self.flagged.most_common() if flag != INVENTED]
        lines += [f"  {count:,} records skipped: {reason}" for reason, count in self.skipped.items()]
        return "\n".join(lines) if self.patents else "Nothing was classified"


def predict(
    model: Place,
    inputs: Sequence[Place] | Place = (),
    *,
    text: str | None = None,
    out: Place | None = None,
    settings: PredictSettings | None = None,
    reading: "PrepareSettings | None" = None,
    summarizing: SummarizeSettings | None = None,
    summaries: Place | None = None,
    dry_run: bool = False,
) -> PredictResult:
    """Classify the patents in files that `prepare` reads, or one `text`, keeping their order.

    Rows go to `out` (.parquet, .csv, .jsonl or .xlsx), or else into the result. A model that reads
    summaries finds them in `summaries`, and makes missing ones only if `summarizing` names a backend;
    `dry_run` stops at their quote.
    """
    places = list(inputs) if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]
    if bool(places) == (text is not None):
        raise UsageError("give either patent files or --text")
    settings, summarizing = settings or PredictSettings(), summarizing or SummarizeSettings()
    if settings.field and places:
        raise UsageError("--field says what --text is; to name a file's columns, use --column")
    folder, target = Location.of(model), Location.output(out) if out else None
    card = Card.read(folder)
    level = settings.level or card.task
    if LEVELS.index(level) > LEVELS.index(card.task):
        raise UsageError(f"the model knows subclasses; for {level}s, train one with --task subgroup")
    if target:
        check_output(target)
        sources.protect([*places, folder], target)
    notice = INVENTED if card.invented else None
    result = PredictResult(str(folder), card.scheme, level, str(target) if target else None, notice)
    if notice:
        say(f"Warning: {notice}")
    supply = Supply.plan(card, summarizing, summaries)

    with ExitStack() as stack:
        scratch = _scratch(stack, target if places else None)
        if text is None:
            corpus, result.skipped = sources.from_files(places, reading, card, scratch)
            # What is paid for is kept for the next run, though a pasted draft leaves nothing behind.
            keep = target.parent / f"_{target.name}.summaries" if target else Location.output("_summaries")
        else:
            corpus, keep = (
                sources.from_text(text, settings.field, supply.fields, scratch),
                scratch / "summaries",
            )
        _check_size(corpus, card, target)
        store, result.summaries = supply.fetch(corpus, keep, dry_run)
        predictor = Predictor(folder, supply.card, level, settings.top, settings.similar, store)
        if dry_run:
            return result
        tables = _counted(_stream(predictor, corpus), corpus.rows, result)
        if target:
            write_predictions(tables, target)
        else:
            result.predictions = [row for table in tables for row in table.to_pylist()]
    return result


def _scratch(stack: ExitStack, target: Location | None) -> Location:
    """A folder that goes when the command ends. On a cluster it lies by the output, where workers see it."""
    if target is None or not runtime.is_cluster():
        return Location.of(stack.enter_context(tempfile.TemporaryDirectory(prefix="patray-")))
    scratch = target.parent / f"_scratch-{uuid.uuid4().hex[:8]}"
    stack.callback(scratch.delete)
    return scratch


def _check_size(corpus: Corpus, card: Card, target: Location | None) -> None:
    if not corpus.rows:
        raise UsageError(f"{corpus.location} holds no patents")
    if not {*card.fields} & {*corpus.columns}:
        corpus.require(card.fields)
    if target:
        check_output(target, corpus.rows)
    elif corpus.rows > MOST_SHOWN:
        raise UsageError(f"{corpus.rows:,} patents are too many to print; name a file with --out")


def _counted(tables: Iterable[pa.Table], total: int, result: PredictResult) -> Iterator[pa.Table]:
    with ExitStack() as stack:
        bar = stack.enter_context(Progress("Classifying", total)) if total > 1 else None
        for table in tables:
            result.patents += len(table)
            result.unclassified.update(filter(None, table["reason"].to_pylist()))
            result.flagged.update(flag for flags in table["flags"].to_pylist() for flag in flags)
            if bar:
                bar.advance(len(table))
            yield table


def _stream(predictor: Predictor, corpus: Corpus) -> Iterator[pa.Table]:
    is_heavy = predictor.card.is_neural and runtime.is_cluster()
    if corpus.rows <= (_HEAD_ROWS if is_heavy else runtime.LOCAL_ROWS):
        return (table for span in spans_of(corpus) for table in predictor.read(span))
    return _over_ray(predictor, corpus)


class _Worker:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def __call__(self, batch: pa.Table) -> pa.Table:
        spans = map(pickle.loads, batch["span"].to_pylist())
        return pa.concat_tables(table for span in spans for table in self._predictor.read(span))


def _over_ray(predictor: Predictor, corpus: Corpus) -> Iterator[pa.Table]:
    """Each actor loads the model once and reads its own patents. The driver sees only predictions."""
    import ray.data

    stores = [predictor.summaries.location] if predictor.summaries else []
    runtime.require("predict")
    runtime.require_shared_storage(predictor.folder, corpus.location, *stores)
    spans, offer = spans_of(corpus), runtime.capacity()
    gpus = int(predictor.card.is_neural and offer.gpus > 0)
    most = min(offer.fits(1, gpus), len(spans))
    dataset = ray.data.from_items(
        [{"span": pickle.dumps(span)} for span in spans], override_num_blocks=len(spans)
    )
    dataset.context.execution_options.preserve_order = True
    predictions = dataset.map_batches(
        _Worker,
        fn_constructor_args=(predictor,),
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(min_size=1 if runtime.is_cluster() else most, max_size=most),
        num_cpus=1,
        num_gpus=gpus,
    )
    yield from predictions.iter_batches(batch_size=None, batch_format="pyarrow")
