"""A recipe from its patents to its report. Each stage does only what is missing."""

from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import PurePath
from typing import Any, Literal

from patray import runtime
from patray.artifacts import Location, Place, claim_folder, write_manifest
from patray.corpus.table import Corpus
from patray.experiment.grid import design, lay_out
from patray.experiment.record import RUN_FORMAT
from patray.experiment.subset import first_patents
from patray.progress import say
from patray.recipes.recipe import Recipe, load_recipe
from patray.summarize.reader import Summaries
from patray.workflow.trials import run_grid, train_one

Stage = Literal["prepare", "summarize", "train", "sweep", "report"]


def run(
    recipe: Place,
    *,
    corpus: Place | None = None,
    out: Place | None = None,
    changes: Iterable[str] = (),
    summarizer: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    until: Stage = "report",
) -> dict[str, Any]:
    """Run a recipe, shipped or a TOML file, as far as the stage `until`.

    `changes` are KEY=VALUE over the recipe, and `summarizer` has settings over its [summarize] table, such
    as `backend` and `budget`. A dry run stops at the quote. The `train` stage alone fine-tunes a single
    classifier of the sweep. Trials that fail are returned under `failures`, and the rest are kept.
    """
    loaded = load_recipe(recipe, changes, corpus)
    loaded = loaded.replace(summarize=loaded.summarize.replace(**summarizer or {}))
    folder = Location.output(out or loaded.out or f"runs/{loaded.name}")
    claim_folder(folder, "run", RUN_FORMAT)
    if runtime.is_cluster():
        runtime.require_shared_storage(folder)
    patents = _prepare(loaded, folder)
    result: dict[str, Any] = {"out": str(folder), "corpus": str(patents.location), "patents": patents.rows}
    if until == "prepare":
        return result

    plan = design(patents, loaded.tables, loaded.encoder.name)
    for name, reason in plan.skipped.items():
        say(f"{name} will not run: {reason}")
    result["skipped"] = dict(plan.skipped)
    store = Location.output(loaded.data.summaries or folder / "summaries")
    if plan.summarized:
        from patray.summarize.pipeline import summarize
        from patray.summarize.quality_pipeline import check_quality

        if not dry_run:
            check_quality(loaded.quality)
            write_manifest(folder, "run", RUN_FORMAT, summaries=loaded.data.summaries and store.address)
        result["summaries"] = summarize(
            patents, store, loaded.summarize, plan.summarized, dry_run=dry_run
        ).to_dict()
    if dry_run or until == "summarize":
        return result

    summaries = Summaries.open(store) if plan.summarized else None
    grid = lay_out(
        plan, summaries, loaded.summarize.model_name, loaded.encoder, loaded.sweep, folder / "trials"
    )
    if until == "train":
        return result | train_one(grid, loaded.sweep.workers, folder)
    result |= run_grid(loaded, plan, grid, summaries, folder)
    if until == "report":
        from patray.experiment.report.page import report

        result |= report(folder)
    return result


def sweep(recipe: Place, **options: Any) -> dict[str, Any]:
    """`run` without the report."""
    return run(recipe, until="sweep", **options)


def _prepare(recipe: Recipe, folder: Location) -> Corpus:
    data = recipe.data
    if data.corpus:
        corpus = Corpus.open(data.corpus)
    else:
        from patray.corpus.fetch import fetch
        from patray.corpus.pipeline import prepare

        files: list[Place] = list(data.files)
        if not files and data.dataset == "demo":
            # Copied, since the package may be installed where other nodes cannot read it.
            files = [file := folder / "download/demo.jsonl"]
            if not file.exists():
                file.write_bytes(resources.files("patray.recipes").joinpath("demo.jsonl").read_bytes())
        elif not files and data.dataset:
            files = [folder / "download" / PurePath(fetch(data.dataset, folder / "download").path).name]
        prepare(files, folder / "corpus", recipe.prepare)
        corpus = Corpus.open(folder / "corpus")
    if runtime.is_cluster():
        runtime.require_shared_storage(corpus.location)
    return first_patents(corpus, data.limit, folder / "subsets") if data.limit else corpus
