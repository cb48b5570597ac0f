"""`train`: a corpus to a model folder, by any of the three methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from patray import runtime
from patray.artifacts import Location, Place, claim_folder
from patray.classify.build import build_model
from patray.classify.encoder.job import Job
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.inputs import Input
from patray.classify.model import FORMAT, KIND, Card
from patray.classify.settings import DEFAULT_EMBEDDER, TrainSettings
from patray.classify.survey import survey
from patray.classify.views import FIELDS
from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.evaluate.labels import choose_scheme
from patray.hub import model_folder, portable_name
from patray.summarize.reader import Summaries
from patray.taxonomy.titles import read_titles, titles_for

_RUNS = "_runs"
# An encoder that is one voice among several has to learn quickly, and may stop at its best epoch.
_FUSED_ENCODER = {"prior_bias": True, "keep": "best"}


@dataclass(frozen=True)
class TrainResult:
    model: str
    card: Card
    test: dict[str, float] | None = None
    """A fine-tuning run scores the test split itself. The other methods leave it to `evaluate`."""

    def to_dict(self) -> dict[str, Any]:
        card, whole = self.card, self.card.profiles[0]
        return {
            "model": self.model,
            **card.model_dump(
                include={"method", "task", "scheme", "patents", "coverage", "scorers", "invented"}
            ),
            "inputs": [view.name for view in card.views],
            "labels": len(card.labels),
            "titles": sum(label in card.titles for label in card.labels),
            "threshold": whole.threshold,
            "valid": whole.valid,
            "test": self.test,
        }

    def __str__(self) -> str:
        card = self.card
        figures = {f"valid, {' + '.join(profile.views)}": profile.valid for profile in card.profiles}
        figures |= {"test": self.test} if self.test else {}
        width = max(map(len, figures))
        lines = [
            f"{self.model}: {card.method}, {len(card.labels):,} {card.scheme.upper()} {card.task} labels, "
            f"from {card.patents['train']:,} training and {card.patents['valid']:,} validation patents",
            f"  {'':{width}}  micro hF1  micro F1",
        ]
        lines += [f"  {n:{width}}  {m['micro_hF1']:9.1%}  {m['micro_F1']:8.1%}" for n, m in figures.items()]
        lacking = {name: card.patents["train"] - count for name, count in card.coverage.items()}
        lines += [f"  {count:,} training patents have no {name}" for name, count in lacking.items() if count]
        return "\n".join(lines)


def train(
    corpus: Place,
    out: Place,
    settings: TrainSettings | None = None,
    *,
    summaries: Place | None = None,
    valid: Place | None = None,
    titles: Sequence[Place] = (),
) -> TrainResult:
    """Train a classifier on the corpus's training split, and write it to the folder `out`.

    `valid` replaces the corpus's validation split, and `titles` are tables of the symbols' titles.
    A rerun on unchanged input does nothing, and an interrupted one resumes.
    """
    settings, folder = settings or TrainSettings(), Location.output(out)
    source, validation = Corpus.open(corpus), Corpus.open(valid) if valid else None
    store = Summaries.open(summaries) if summaries else None
    inputs = _choose_inputs(source, settings, store)
    known_titles = read_titles(titles)
    embedder = portable_name(settings.embedder or DEFAULT_EMBEDDER) if settings.method == "best" else None
    encoder = _choose_encoder(settings)
    for name in filter(None, [embedder, encoder.name if encoder else None]):
        model_folder(name, weights=False)
    _claim(folder, [source, validation])
    if runtime.is_cluster():
        places = [each.location for each in (source, validation, store) if each]
        runtime.require_shared_storage(folder, *places)

    scheme = choose_scheme(source, settings.task, settings.scheme)
    find = partial(survey, source, settings.task, scheme, summaries=store, valid=validation)
    examples = find(inputs, complete=settings.method == "encoder")
    named = titles_for(examples.labels, known_titles)
    if titles and not named:
        raise UsageError(f"the title tables name none of the corpus's symbols, such as {examples.labels[0]}")
    job = None
    if encoder:
        # Among several views it reads the first two, by default the title and the abstract.
        joined = Input(parts=tuple(p for input in inputs[:2] for p in input.parts))
        own = examples if settings.method == "encoder" else find([joined], complete=True)
        job = Job.plan(own, joined, encoder, (settings.seed,), folder / _RUNS)
        _fine_tune(job, settings.workers)
    card = build_model(examples, inputs, folder, job, settings, embedder, named)
    is_alone = job is not None and settings.method == "encoder"
    return TrainResult(str(folder), card, job.result(settings.seed).get("test") if job and is_alone else None)


def save_encoder_model(job: Job, seed: int, out: Place, titles: Sequence[Place] = ()) -> None:
    """Write a finished fine-tuning run as a model folder."""
    folder = Location.output(out)
    claim_folder(folder, KIND, FORMAT)
    settings = TrainSettings(method="encoder", seed=seed)
    named = titles_for(job.examples.labels, read_titles(titles))
    build_model(job.examples, [job.input], folder, job, settings, None, named)


def _choose_inputs(corpus: Corpus, settings: TrainSettings, store: Summaries | None) -> list[Input]:
    specs = list(settings.inputs)
    if not specs and settings.method != "encoder":
        specs = [field for field in FIELDS if field in corpus.columns]
        stored = store.available() if store else []
        specs += [f"{f}:summary:{p}" for f, p, m in stored if settings.summary_model in (None, m)]
    inputs = [Input.of(spec).resolve(store, settings.summary_model) for spec in specs or ["abstract"]]
    models = sorted({str(part.model) for input in inputs for part in input.summarized})
    if len(models) > 1:
        raise UsageError(f"the summaries are by {' and '.join(models)}; choose one with --summary-model")
    if store and not models:
        raise UsageError(f"no input reads the summaries in {store.location}; add one such as claims:summary")
    return list({input.name: input for input in inputs}.values())


def _choose_encoder(settings: TrainSettings) -> EncoderSettings | None:
    if settings.method == "encoder":
        return settings.encoder or EncoderSettings.parse({})
    if settings.method == "linear" or not settings.fine_tune or not (settings.encoder or _has_gpu()):
        return None
    given = settings.encoder.model_dump(exclude_unset=True) if settings.encoder else {}
    return EncoderSettings.parse(_FUSED_ENCODER | given)


def _has_gpu() -> bool:
    if runtime.is_cluster():
        return runtime.capacity().gpus > 0
    import torch

    return torch.cuda.is_available()


def _claim(folder: Location, corpora: Sequence[Corpus | None]) -> None:
    for corpus in filter(None, corpora):
        # The corpus would then take the model's table of training patents for a part of itself.
        if folder.root == corpus.location.root and folder.path.startswith(f"{corpus.location.path}/"):
            raise UsageError(f"{folder} is inside the corpus; name a folder beside it")
    claim_folder(folder, KIND, FORMAT)


def _fine_tune(job: Job, workers: int | None) -> None:
    if job.unfinished():
        from patray.classify.encoder.pipeline import train_encoder

        train_encoder(job, workers)
