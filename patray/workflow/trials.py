"""A recipe's training stages, and the record and models that they leave in the run's folder."""

from dataclasses import replace
from typing import Any

from patray.artifacts import Location
from patray.classify.encoder.job import Job
from patray.experiment import samples
from patray.experiment.grid import Design, Grid
from patray.experiment.record import RECORD, Record
from patray.experiment.subset import split_sizes
from patray.progress import say
from patray.recipes.recipe import Recipe
from patray.summarize.reader import Summaries


def train_one(grid: Grid, workers: int, folder: Location) -> dict[str, Any]:
    """The first seed of the first summarized input, or of the first input. A later sweep reuses it."""
    from patray.classify.encoder.pipeline import train_encoder

    jobs = [trial for trial in grid.trials.values() if isinstance(trial, Job)]
    job = next((job for job in jobs if job.input.summarized), jobs[0])
    train_encoder(replace(job, seeds=job.seeds[:1]), workers)
    cohort = f"{job.examples.task}-{job.examples.scheme}"
    valid = job.result(job.seeds[0])["valid"]
    return {"input": job.input.name, "valid": valid, "models": {cohort: _export(job, cohort, folder)}}


def run_grid(
    recipe: Recipe, plan: Design, grid: Grid, summaries: Summaries | None, folder: Location
) -> dict[str, Any]:
    """Train what is missing, measure the summaries, and save each task's best encoder on validation."""
    facts = _describe(recipe, plan, grid, summaries)
    (folder / RECORD).write_json(facts)
    trainings = sum({trial.folder: len(trial.unfinished()) for trial in grid.trials.values()}.values())
    if trainings:
        from patray.experiment.sweep import run_trials

        say(f"To train: {trainings} of {sum(len(trial.seeds) for trial in grid.trials.values())} classifiers")
        facts["failures"] = run_trials(grid.trials, recipe.sweep.workers, folder / "tune")
        (folder / RECORD).write_json(facts)
    if summaries and "abstract" in plan.corpus.columns:
        from patray.summarize.quality_pipeline import summary_quality

        model = recipe.summarize.model_name
        for field, prompt in plan.summarized:
            found = summary_quality(plan.corpus, summaries, field, prompt.name, model, recipe.quality)
            facts["quality"].append(found)
        (folder / RECORD).write_json(facts)

    record, models = Record.open(folder), {}
    for cohort in grid.cohorts:
        ranked = sorted(record.finished(cohort), key=lambda condition: -condition.validation)
        jobs = [trial for condition in ranked if isinstance(trial := grid.trials[condition.key], Job)]
        if best := next((job for job in jobs if job.weights(job.seeds[0]).exists()), None):
            models[cohort] = _export(best, cohort, folder)
    scores = {
        key: {"micro_hF1": sum(c.values("micro_hF1")) / len(c.results), "seeds": len(c.results)}
        for key, c in record.conditions.items()
        if c.results
    }
    invented = facts["corpus"]["invented"]
    return {
        "trained": trainings,
        "test": scores,
        "failures": facts["failures"],
        "models": models,
        "invented": invented,
    }


def _describe(recipe: Recipe, plan: Design, grid: Grid, summaries: Summaries | None) -> dict[str, Any]:
    """The record of a sweep, as it stands before any training."""
    examples, trials = next(iter(grid.cohorts.values())), grid.trials.values()
    inputs = list(dict.fromkeys(trial.input for trial in trials if isinstance(trial, Job)))
    shown = samples.example_patents(examples, inputs)
    data = recipe.data
    sources = [data.corpus] if data.corpus else data.files
    return {
        "name": recipe.name,
        "paper": recipe.paper,
        "corpus": {
            "source": ", ".join(Location.of(source).name for source in sources) or data.dataset,
            "splits": split_sizes(plan.corpus),
            "invented": shown[0]["id"].startswith("DEMO-"),
        },
        "encoder": recipe.encoder.model_dump(exclude={"name"}),
        "sweep": recipe.sweep.model_dump(),
        "bertscore_model": recipe.quality.bertscore_model,
        "tables": {
            name: {"title": recipe.tables[name].title, "rows": rows} for name, rows in grid.rows.items()
        },
        "skipped": dict(plan.skipped),
        "cohorts": {name: cohort.census for name, cohort in grid.cohorts.items()},
        "conditions": grid.conditions,
        "failures": {},
        "summaries": summaries.status()["tables"] if summaries else [],
        "quality": [],
        "lengths": samples.token_lengths(examples, inputs, next(iter(plan.comparisons.values())).encoders[0]),
        "examples": shown,
    }


def _export(job: Job, cohort: str, folder: Location) -> str:
    from patray.classify.pipeline import save_encoder_model

    save_encoder_model(job, job.seeds[0], folder / "models" / cohort)
    return str(folder / "models" / cohort)
