"""`patray status`."""

from datetime import timedelta
from typing import Annotated, Any

import typer

from patray.cli.common import Json, show

Status = dict[str, Any]


def status_command(folder: Annotated[str, typer.Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Show what is done, failed, spent and left."""
    from patray.workflow.status import status

    found = status(folder)
    describe = {"corpus": _corpus, "summaries": _summaries, "model": _model, "run": _run}[found["kind"]]
    show(found, as_json, "\n".join(describe(found)))


def _run(run: Status) -> list[str]:
    return [
        *(_corpus(run["corpus"]) if run["corpus"] else []),
        *(_summaries(run["summaries"]) if run["summaries"] else ["Summaries: none"]),
        *(_trainings(run["trainings"]) if run["trainings"] else ["Trainings: the sweep has not started"]),
        f"Report: {run['report'] or 'not written yet'}",
    ]


def _corpus(corpus: Status) -> list[str]:
    if not corpus["finished"]:
        return ["Corpus: unfinished. If its command has stopped, run that again to resume"]
    splits = ", ".join(f"{name} {size:,}" for name, size in corpus["splits"].items())
    return [f"Corpus: {corpus['patents']:,} patents ({splits}), {corpus['skipped']:,} records skipped"]


def _summaries(summaries: Status) -> list[str]:
    from patray.summarize.quote import money

    spent, waiting = summaries["spent"], summaries["batches_waiting"]
    lines = [f"Summaries{', running' if summaries['running'] else ''}: {_counts(summaries)}"]
    for table in summaries["tables"]:
        empty = f", {table['empty']:,} with no text" if table["empty"] else ""
        lines.append(
            f"  {table['field']}, {table['prompt']} prompt, {table['model']}: {_counts(table)}{empty}"
        )
    if waiting:
        lines.append(f"  {waiting:,} batch(es) at the service, not counted as spent yet")
    lines.append(
        f"  Spent: {money(spent['dollars'])} and {timedelta(seconds=round(spent['seconds']))} on "
        f"{spent['requests']:,} requests, {spent['input_tokens']:,} tokens in "
        f"and {spent['output_tokens']:,} out"
    )
    return lines


def _trainings(trainings: Status) -> list[str]:
    return [
        f"Trainings: {_counts(trainings)}",
        *(f"  {key}: {note}" for key, note in trainings["reached"].items()),
        *(f"  {key} failed: {cause}" for key, cause in trainings["failures"].items()),
        f"  Spent: {timedelta(seconds=trainings['seconds'])}",
    ]


def _model(model: Status) -> list[str]:
    state = (
        "ready" if model["finished"] else "unfinished. If its command has stopped, run that again to resume"
    )
    return [f"Model: {state}", *(f"  Fine-tuning: {at['done']:.0%}, {at['note']}" for at in model["reached"])]


def _counts(counts: Status) -> str:
    return f"{counts['done']:,} done, {counts['failed']:,} failed, {counts['left']:,} left"
