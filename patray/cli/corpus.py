"""`patray prepare` and `patray fetch`."""

from typing import Annotated, Any

import typer

from patray.cli.common import Json, show
from patray.errors import UsageError


def _option(panel: str, metavar: str | None, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


# `predict` reads the same files, and takes these too.
Language = Annotated[str | None, _option("Reading", "CODE", "Keep text in this language (en), or 'any'.")]
Description = Annotated[
    str | None,
    _option("Reading", "whole|detailed", "All of the description (default), or its detailed part."),
]
Columns = Annotated[
    list[str] | None,
    _option(
        "Reading", "FIELD=NAME", "Say which column holds a field, as in id=Docket. Repeatable.", "--column"
    ),
]
Encoding = Annotated[
    str | None,
    _option("Reading", "NAME", "For text that is not UTF-8, UTF-16 or Windows-1252.", "--encoding"),
]


def column_map(pairs: list[str] | None) -> dict[str, str]:
    columns = {}
    for pair in pairs or []:
        field, _, name = (part.strip() for part in pair.partition("="))
        if not field or not name:
            raise UsageError(f"--column takes FIELD=NAME, as in id=Docket, not '{pair}'")
        columns[field.lower()] = name
    return columns


def _listed(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or [] for item in value.split(",")]


def prepare_command(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs or archives.")
    ],
    out: Annotated[str, typer.Option(metavar="CORPUS", help="The folder for the corpus.")],
    language: Language = None,
    description: Description = None,
    columns: Columns = None,
    encoding: Encoding = None,
    date_order: Annotated[str | None, _option("Reading", "dmy|mdy", "How to read dates like 4/2/15.")] = None,
    labels: Annotated[
        list[str] | None, _option("Labels", "INPUT", "Join labels from this source by id. Repeatable.")
    ] = None,
    label_scheme: Annotated[
        str | None, _option("Labels", "cpc|ipc|main_ipc", "What a column called 'labels' holds.")
    ] = None,
    country: Annotated[list[str] | None, _option("Subset", "CODE", "Keep this office's patents.")] = None,
    date_from: Annotated[str | None, _option("Subset", "DATE", "Keep those published from this day.")] = None,
    date_to: Annotated[str | None, _option("Subset", "DATE", "Keep those published up to this day.")] = None,
    require: Annotated[list[str] | None, _option("Subset", "COLUMN", "Keep those that have this.")] = None,
    test: Annotated[list[str] | None, _option("Splits", "INPUT", "Read these as the test split.")] = None,
    valid_from: Annotated[str | None, _option("Splits", "DATE", "Validate on patents from this day.")] = None,
    test_from: Annotated[str | None, _option("Splits", "DATE", "Test on patents from this day.")] = None,
    train_size: Annotated[
        str | None, _option("Splits", "N", "A count or a share (all that is left).")
    ] = None,
    valid_size: Annotated[str | None, _option("Splits", "N", "A count or a share (0.1).")] = None,
    test_size: Annotated[str | None, _option("Splits", "N", "A count or a share (0.1).")] = None,
    seed: Annotated[int | None, _option("Splits", "N", "For drawing the splits (0).")] = None,
    resplit: Annotated[bool, _option("Splits", None, "Ignore the inputs' own splits.", "--resplit")] = False,
    as_json: Json = False,
) -> None:
    """Read patent files, folders and archives into a corpus. Formats are recognised by their content."""
    from patray.corpus.pipeline import prepare
    from patray.corpus.settings import PrepareSettings

    values = {
        "language": language,
        "description": description,
        "columns": column_map(columns),
        "encoding": encoding,
        "date_order": date_order,
        "labels": labels,
        "label_scheme": label_scheme,
        "countries": _listed(country),
        "date_from": date_from,
        "date_to": date_to,
        "require": _listed(require),
        "test": test,
        "valid_from": valid_from,
        "test_from": test_from,
        "train_size": train_size,
        "valid_size": valid_size,
        "test_size": test_size,
        "seed": seed,
        "resplit": resplit,
    }
    result = prepare(inputs, out, PrepareSettings.parse(values))
    show(result.to_dict(), as_json, str(result))


def fetch_command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The data set: uspto-70k.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to download it to.")],
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="A mirror of its file.")] = None,
    as_json: Json = False,
) -> None:
    """Download a public data set. An interrupted download resumes, and its checksum is verified."""
    from patray.corpus.fetch import fetch

    result = fetch(name, out, url)
    show(result.to_dict(), as_json, f"{result.path}: {result.bytes / 1e6:,.0f} MB, from {result.credit}")
