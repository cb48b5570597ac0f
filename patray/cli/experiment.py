"""The commands that work on recipes and runs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from patray.cli import summarize as option
from patray.cli.common import Json, show
from patray.errors import PatrayError
from patray.progress import say

if TYPE_CHECKING:
    from patray.workflow.stages import Stage

RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A TOML file, or demo, uspto-70k or clef-ip.")
]
Folder = Annotated[str, typer.Argument(metavar="DIR")]


def _recipe_command(until: "Stage", description: str) -> Callable[..., None]:
    def command(
        recipe: RecipeName,
        corpus: Annotated[
            str | None, typer.Option(metavar="CORPUS", help="Use these Parquet patents.")
        ] = None,
        out: Annotated[str | None, typer.Option(metavar="DIR", help="Default: runs/NAME.")] = None,
        changes: Annotated[
            list[str] | None,
            typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in encoder.epochs=3."),
        ] = None,
        backend: option.Backend = None,
        model: option.Model = None,
        base_url: option.BaseUrl = None,
        rpm: option.Rpm = None,
        tpm: option.Tpm = None,
        workers: option.Workers = None,
        budget: option.Budget = None,
        price: option.Price = None,
        dry_run: option.DryRun = False,
        as_json: Json = False,
    ) -> None:
        from patray.workflow.stages import run

        summarizer = {"backend": backend, "model": model, "base_url": base_url, "rpm": rpm, "tpm": tpm}
        given = summarizer | {"workers": workers, "budget": budget, "price": price}
        result = run(
            recipe,
            corpus=corpus,
            out=out,
            changes=changes or (),
            summarizer=given,
            dry_run=dry_run,
            until=until,
        )
        _finish(result, as_json)

    command.__doc__ = description
    return command


run_command = _recipe_command("report", "Run every stage of a recipe. A rerun does only what is missing.")
sweep_command = _recipe_command("sweep", "Train a recipe's configurations and seeds, and choose thresholds.")


def run_default(stage: "Stage") -> None:
    from patray.recipes.recipe import DEFAULT_FILE
    from patray.workflow.stages import run

    recipe = DEFAULT_FILE if Path(DEFAULT_FILE).exists() else "demo"
    say(f"No arguments: running the recipe '{recipe}' as far as its {stage} stage")
    _finish(run(recipe, until=stage), as_json=False)


def init_command(
    recipe: RecipeName = "demo",
    out: Annotated[str, typer.Option(metavar="FILE", help="The file to write.")] = "patray.toml",
    as_json: Json = False,
) -> None:
    """Write a commented patray.toml to edit."""
    from patray.recipes.recipe import init

    show(init(recipe, out), as_json, f"Wrote {out}. Edit it, then: patray run {out}")


def report_command(run: Folder, as_json: Json = False) -> None:
    """Write DIR/report.html, and its tables as CSV and LaTeX."""
    from patray.experiment.report.page import report

    show(report(run), as_json)


def _finish(result: dict[str, Any], as_json: bool) -> None:
    from patray.summarize.quote import Quote, money

    lines = [f"{result['patents']:,} patents in {result['corpus']}"]
    if summaries := result.get("summaries"):
        counts = f"{summaries['done']:,} done, {summaries['failed']:,} failed, {summaries['left']:,} left"
        lines.append(f"Summaries: {counts}; {money(summaries['spent']['dollars'])} spent by this command")
        if summaries["dry_run"]:
            lines.append(f"Quote: {Quote(**summaries['quote'])}. Nothing was sent.")
    if result.get("test"):
        lines.append("Test micro hF1, mean over seeds:")
        lines += [f"  {100 * score['micro_hF1']:5.1f}  {key}" for key, score in result["test"].items()]
    if result.get("invented"):
        lines.append("These patents are invented, so the scores mean nothing.")
    lines += [f"Model: {model}" for model in result.get("models", {}).values()]
    lines += [f"Report: {result['report']}"] if "report" in result else []
    show(result, as_json, "\n".join(lines))
    for key, cause in result.get("failures", {}).items():
        raise PatrayError(
            f"{len(result['failures'])} trial(s) failed, and the rest are saved; {key}: {cause}"
        )
