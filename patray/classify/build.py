"""Running the fitting steps where the corpus's size calls for, and publishing the model folder."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from patray import __version__, runtime
from patray.artifacts import MANIFEST, Location, fingerprint, write_manifest
from patray.classify.calibration import Ranking
from patray.classify.encoder.job import Job
from patray.classify.examples import Examples
from patray.classify.fitting import Fitting
from patray.classify.inputs import Input
from patray.classify.model import FORMAT, KIND, PATENTS, Card
from patray.classify.profiles import encoder_profile
from patray.classify.scorers import Parts
from patray.classify.settings import TrainSettings
from patray.classify.shards import MOST_VALID
from patray.classify.views import View
from patray.hub import model_identity
from patray.progress import say

_WORK = "_work"
_SCORERS = {"best": ["linear", "meaning", "context"], "linear": ["linear"], "encoder": []}
_ARRAYS = ("vocabulary", "evidence", *_SCORERS["best"])


def build_model(
    examples: Examples,
    inputs: Sequence[Input],
    folder: Location,
    job: Job | None,
    settings: TrainSettings,
    embedder: str | None,
    titles: dict[str, str],
) -> Card:
    """Fit what the method needs beside its finished fine-tuning `job`, if it has one."""
    views = [View.of(input) for input in inputs]
    texts = [examples.fingerprint(input) for input in inputs]
    data = fingerprint(__version__, texts, views, embedder and model_identity(embedder))
    key = fingerprint(data, settings.method, settings.seed, job and job.folder.name)
    if (folder / MANIFEST).read_json().get("card", {}).get("fingerprint") == key:
        say(f"{folder} is up to date")
        card = Card.read(folder).replace(titles=titles or None)
        card.write(folder)
        return card

    store = examples.summaries
    prompts = {p.prompt: store.prompt(p.prompt).text for i in inputs for p in i.parts if p.prompt and store}
    fitting = Fitting.plan(
        examples,
        views,
        folder / _WORK / data,
        method=settings.method,
        scorers=_SCORERS[settings.method] + (["encoder"] if job else []),
        embedder=embedder,
        encoder=job and job.settings,
        encoder_labels=job.examples.labels if job and job.examples.labels != examples.labels else None,
        prompts=prompts,
        titles=titles,
        description=_description(examples),
        seed=settings.seed,
        fingerprint=key,
    )
    fitting.folder.delete()
    run = partial(_spread, examples.count("train") + examples.count("valid"))
    fitting = fitting.fit_scorers(run)
    card = run(partial(_finish, fitting), [job], "Calibrating", bool(job) and settings.method == "best")[0]
    return _publish(fitting.folder, folder, card)


def _spread(size: int, step: Callable[[Any], Any], items: Sequence[Any], title: str, gpu: bool) -> list[Any]:
    """Every step of a large corpus runs on Ray's workers, and every step of a small one here."""
    return runtime.map_pieces(step, items, [-(-size // len(items))] * len(items), title, gpu)


def _finish(fitting: Fitting, job: Job | None) -> Card:
    card = fitting.card
    if job:
        from patray.classify.encoder.scorer import export_encoder

        export_encoder(job, card.seed, fitting.folder / "encoder")
    if job is None or card.method == "best":
        return fitting.validate()
    saved = (job.run_folder(card.seed) / "valid.parquet").read_table()
    rows = saved.take(np.arange(0, len(saved), -(-len(saved) // MOST_VALID))).to_pylist()
    column = {label: index for index, label in enumerate(card.labels)}
    scores = np.zeros((len(rows), len(column)), np.float32)
    for scored, row in zip(scores, rows, strict=True):
        scored[[column[label] for label in row["candidates"]]] = row["scores"]
    parts, true = Parts(fitting.folder, card), [row["true"] for row in rows]
    profile = encoder_profile(parts, fitting.validation(), Ranking.of(scores), true, job.result(card.seed))
    return card.replace(profiles=[profile])


def _description(examples: Examples) -> str | None:
    """Whether `prepare` kept whole descriptions, so that `predict` can read new ones alike."""
    manifest = examples.pieces[0][0].file.parent / MANIFEST
    return manifest.read_json().get("settings", {}).get("description") if manifest.exists() else None


def _publish(built: Location, folder: Location, card: Card) -> Card:
    """An earlier model stays whole until now, and the card comes last: no folder mixes two models."""
    encoder = card.encoder and card.encoder.replace(name=_public(card.encoder.name))
    card = card.replace(embedder=card.embedder and _public(card.embedder), encoder=encoder)
    write_manifest(folder, KIND, FORMAT)
    for name in ("embedder", "encoder", PATENTS, *(f"{name}.safetensors" for name in _ARRAYS)):
        (folder / name).delete()
    built.copy_folder(folder)
    card.write(folder)
    (folder / _WORK).delete()
    return card


def _public(name: str) -> str:
    """Model folders are handed on, and a URI can hold credentials."""
    return str(Location.of(name)) if "://" in name else name
