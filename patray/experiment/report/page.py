"""Putting the report together."""

from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2

from patray import __version__
from patray.artifacts import Place
from patray.experiment.record import Record
from patray.experiment.report import figures, overview, scores
from patray.experiment.report.table import Table


@dataclass(frozen=True)
class Chart:
    title: str
    svg: str


@dataclass(frozen=True)
class Chapter:
    title: str
    items: list[Table | Chart | str]


def report(run: Place) -> dict[str, Any]:
    """Write RUN/report.html, and each of its tables to RUN/tables as CSV and LaTeX. Returns their paths."""
    record = Record.open(run)
    chapters = [chapter for chapter in _chapters(record) if chapter.items]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(
        resources.files(__package__).joinpath("page.html.j2").read_text("utf-8")
    )
    page = template.render(
        name=record.facts["name"], version=__version__, chapters=chapters, warnings=warnings(record)
    )
    files = {}
    for table in (item for chapter in chapters for item in chapter.items if isinstance(item, Table)):
        # Without the byte order mark, Excel misreads UTF-8.
        files[f"{table.name}.csv"] = table.to_csv().encode("utf-8-sig")
        files[f"{table.name}.tex"] = table.to_latex().encode()
    folder = record.folder / "tables"
    for stale in folder.list():
        if stale.base_name not in files and stale.extension in ("csv", "tex"):
            folder.at(stale.path).delete()
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    (record.folder / "report.html").write_bytes(page.encode())
    return {"report": str(record.folder / "report.html"), "tables": str(folder)}


def warnings(record: Record) -> list[str]:
    """What a reader must know before believing any figure."""
    found = []
    if record.facts["corpus"]["invented"]:
        found.append(
            "These patents are invented. The run shows that every stage works; its scores mean nothing."
        )
    found += [f"{name} did not run: {reason}." for name, reason in record.facts["skipped"].items()]
    status = record.status()
    found += [f"The trial {key} failed: {cause}" for key, cause in status["failures"].items()]
    if status["left"]:
        found.append(f"The sweep is unfinished: {status['left']} trainings are left.")
    return found + overview.copying(record)


def _chapters(record: Record) -> list[Chapter]:
    facts = record.facts
    cohorts = [cohort for cohort in facts["cohorts"] if record.finished(cohort)]
    curves: list[Table | Chart | str] = []
    for cohort in (cohort for cohort in cohorts if cohort.startswith("subclass")):
        title = f"Figure 2. Validation scores at each threshold, {scores.cohort_title(cohort)}"
        curves += [
            Chart(title, figures.threshold_curves(record.finished(cohort))),
            scores.thresholds(record, cohort),
        ]
    lengths = figures.length_histograms(facts["lengths"], facts["encoder"]["max_tokens"])
    return [
        Chapter("What did summaries buy?", [*overview.gains(record)]),
        Chapter("Results", [scores.comparison(record, name) for name in facts["tables"]]),
        Chapter("Thresholds", curves),
        Chapter(
            "Sections and rare labels", [table for c in cohorts for table in scores.breakdowns(record, c)]
        ),
        Chapter(
            "Data",
            [overview.census(record), Chart("Figure 1. Tokens in each field of training patents", lengths)],
        ),
        Chapter("Summaries", [*overview.quality(record), *overview.examples(record)]),
        Chapter("Cost and time", [*overview.costs(record)]),
        Chapter("Readings of the paper", [overview.readings(record)]),
    ]
