"""`patray train` and `patray predict`."""

import sys
from typing import Annotated, Any

import typer

from patray.classify.encoder.settings import PAPER_ENCODER, EncoderSettings, Reuse
from patray.classify.settings import DEFAULT_EMBEDDER, Method, PredictSettings, TrainSettings
from patray.cli import summarize as summarizing
from patray.cli.common import Json, show
from patray.cli.corpus import Columns, Description, Encoding, Language, column_map
from patray.evaluate.labels import Scheme, Task
from patray.taxonomy.hierarchy import Level


def _option(metavar: str | None, text: str, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def _tuning(metavar: str | None, text: str, *names: str) -> Any:
    return _option(metavar, text, *names, panel="Fine-tuning (the defaults are the paper's)")


def train_command(
    corpus: Annotated[str, typer.Argument(metavar="CORPUS", help="A Parquet file or folder of patents.")],
    out: Annotated[str, _option("MODEL", "The folder for the model.")],
    method: Annotated[Method, typer.Option(help="Fused scorers, the paper's encoder, or TF-IDF.")] = "best",
    task: Annotated[Task, typer.Option(help="Every subclass, or the one main IPC subgroup.")] = "subclass",
    scheme: Annotated[Scheme | None, _option(None, "Default: the one that labels more patents.")] = None,
    inputs: Annotated[
        list[str] | None,
        _option(
            "INPUT",
            "What to read, such as claims:100, claims:summary or title+abstract. Repeatable. "
            "Default: every field and summary, or for an encoder the abstract.",
            "--input",
        ),
    ] = None,
    summaries: Annotated[str | None, _option("DIR", "What `patray summarize` wrote.")] = None,
    summary_model: Annotated[str | None, _option("NAME", "Whose summaries, if DIR holds several.")] = None,
    valid: Annotated[str | None, _option("CORPUS", "Validate on these patents instead.")] = None,
    titles: Annotated[
        list[str] | None, _option("FILE", "A table of symbols' titles, or the CPC title list. Repeatable.")
    ] = None,
    embedder: Annotated[str | None, _option("NAME", f"For best. Default: {DEFAULT_EMBEDDER}.")] = None,
    seed: Annotated[int | None, _option("N", "Default: 0.")] = None,
    encoder: Annotated[
        str | None, _tuning("NAME", f"The model to fine-tune. Default: {PAPER_ENCODER}.")
    ] = None,
    no_fine_tune: Annotated[
        bool, _tuning(None, "Keep best from fine-tuning on a GPU.", "--no-fine-tune")
    ] = False,
    epochs: Annotated[int | None, _tuning("N", "Default: 15.")] = None,
    workers: Annotated[int | None, _tuning("N", "Ray Train workers. Default: 1.")] = None,
    batch_size: Annotated[int | None, _tuning("N", "Across all workers. Default: 64.")] = None,
    learning_rate: Annotated[float | None, _tuning("RATE", "Default: 5e-5.")] = None,
    head_learning_rate: Annotated[float | None, _tuning("RATE", "Default: the same.")] = None,
    max_tokens: Annotated[int | None, _tuning("N", "Default: 512.")] = None,
    layers: Annotated[int | None, _tuning("N", "Top layers to train. Default: 3.")] = None,
    dropout: Annotated[float | None, _tuning("P", "Before the head. Default: 0.2.")] = None,
    prior_bias: Annotated[
        bool | None, _tuning(None, "Start from the labels' frequencies.", "--prior-bias")
    ] = None,
    keep: Annotated[str | None, _tuning("last|best", "Which epoch's weights. Default: last.")] = None,
    reuse: Annotated[Reuse | None, _tuning("PLACE", "auto, gpu, disk, memory, recompute or off.")] = None,
    as_json: Json = False,
) -> None:
    """Train a classifier. A rerun resumes, or does nothing if nothing changed."""
    given = locals() | {"name": encoder}
    tuning = {name: given[name] for name in EncoderSettings.model_fields if given.get(name) is not None}
    values = {name: given.get(name) for name in TrainSettings.model_fields}
    settings = TrainSettings.parse(values | {"encoder": tuning or None, "fine_tune": not no_fine_tune})

    from patray.classify.pipeline import train

    result = train(corpus, out, settings, summaries=summaries, valid=valid, titles=titles or ())
    show(result.to_dict(), as_json, str(result))


def predict_command(
    folder: Annotated[str, typer.Argument(metavar="MODEL", help="What `patray train` wrote.")],
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT...]", help="Anything that `patray prepare` reads.")
    ] = None,
    text: Annotated[
        str | None, _option("TEXT", "One text instead of files; - reads stdin.", "--text")
    ] = None,
    field: Annotated[str | None, _option("NAME", "Which field --text is. Default: by its length.")] = None,
    out: Annotated[str | None, _option("FILE", ".parquet, .csv, .jsonl or .xlsx. Default: print.")] = None,
    top: Annotated[int | None, _option("N", "Symbols to rank. Default: 5.")] = None,
    level: Annotated[
        Level | None, _option(None, "Default: the model's own. `group` is the main group.")
    ] = None,
    similar: Annotated[int | None, _option("N", "Training patents to show as evidence. Default: 3.")] = None,
    language: Language = None,
    description: Description = None,
    columns: Columns = None,
    encoding: Encoding = None,
    summaries: Annotated[
        str | None, _option("DIR", "Stored summaries, to which new ones are added.", panel="Summaries")
    ] = None,
    backend: summarizing.Backend = None,
    model: Annotated[
        str | None,
        _option("NAME", "Default: the one that the classifier learned from.", "--model", panel="Summaries"),
    ] = None,
    base_url: summarizing.BaseUrl = None,
    rpm: summarizing.Rpm = None,
    tpm: summarizing.Tpm = None,
    workers: summarizing.Workers = None,
    budget: summarizing.Budget = None,
    price: summarizing.Price = None,
    dry_run: summarizing.DryRun = False,
    as_json: Json = False,
) -> None:
    """Classify patents or drafts: ranked symbols with their confidence, and similar patents as evidence."""
    given = locals()
    spending = ("backend", "model", "base_url", "rpm", "tpm", "workers", "budget", "price")
    files = {"language": language, "description": description, "encoding": encoding}

    from patray.classify.predict.pipeline import predict
    from patray.corpus.settings import PrepareSettings

    result = predict(
        folder,
        inputs or (),
        text=sys.stdin.read() if text == "-" else text,
        out=out,
        settings=PredictSettings.parse({name: given[name] for name in PredictSettings.model_fields}),
        reading=PrepareSettings.parse(files | {"columns": column_map(columns) or None}),
        summarizing=summarizing.summarize_settings(**{name: given[name] for name in spending}),
        summaries=summaries,
        dry_run=dry_run,
    )
    show(result.to_dict(), as_json, str(result))
