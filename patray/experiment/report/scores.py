"""The report's tables of classification results."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from patray.evaluate.assess import FREQUENCY_BANDS
from patray.evaluate.significance import welch
from patray.experiment.record import Condition, Record
from patray.experiment.report import paper
from patray.experiment.report.table import Figure, Row, Table


def percent(values: Sequence[float], baseline: Sequence[float] = ()) -> Figure:
    """The mean and deviation over seeds, tested against the baseline's seeds."""
    deviation = 100 * float(np.std(values, ddof=1)) if len(values) > 1 else None
    figure = Figure(100 * float(np.mean(values)), deviation)
    if not baseline:
        return figure
    difference = welch(values, baseline)
    return replace(figure, stars=difference.stars, p=difference.p)


def describe(condition: Condition) -> list[str | Figure]:
    """The two cells that say which condition a row is."""
    if condition.is_linear:
        return ["all fields, whole", "linear"]
    return [condition.input.name, condition.classifier.rstrip("/").rpartition("/")[2]]


def cohort_title(cohort: str) -> str:
    task, scheme = cohort.split("-")
    return f"{scheme.upper()} subclasses" if task == "subclass" else "main IPC subgroup"


def comparison(record: Record, name: str) -> Table:
    """One of the recipe's tables, with the paper's row under each of ours where there is one."""
    layout = record.facts["tables"][name]
    conditions = [record.conditions[key] for key in layout["rows"]]
    baseline, cohort = conditions[0], conditions[0].cohort
    metrics = [*paper.figures()["columns"][cohort.split("-")[0]], "macro_hF1_present", "macro_F1_present"]
    theirs = paper.published(record).get("tables", {}).get(name, {})
    if f"{theirs.get('task')}-{theirs.get('scheme')}" != cohort:
        theirs = {}

    def their_row(label: list[str], line: str) -> Row:
        return Row([*label, *(cell.strip("-") for cell in line.split()), "", ""], published=True)

    best = {m: max((np.mean(c.values(m)) for c in conditions if c.results), default=0) for m in metrics}
    rows, notes = [], []
    for condition in conditions:
        cells: list[str | Figure] = ["failed" if condition.error else "not run"] * len(metrics)
        if condition.results:
            against = {m: () if condition is baseline else baseline.values(m) for m in metrics}
            cells = [
                replace(
                    percent(condition.values(m), against[m]),
                    best=bool(np.mean(condition.values(m)) == best[m]),
                )
                for m in metrics
            ]
        rows.append(Row([*describe(condition), *cells]))
        if condition.classifier == baseline.classifier and condition.input.name in theirs.get("rows", {}):
            rows.append(their_row([condition.input.name, "published"], theirs["rows"][condition.input.name]))
        if len(condition.results) < len(condition.seeds):
            cause = f" It failed: {condition.error}" if condition.error else ""
            finished = f"{len(condition.results)} of {len(condition.seeds)} seeds"
            notes.append(f"{condition.input.name} with {condition.classifier} has {finished}.{cause}")
    rows += [their_row([label, "published"], line) for label, line in theirs.get("others", {}).items()]

    test = record.facts["cohorts"][cohort]["test"]
    reading = f"Percent on {test['patents']:,} test patents; mean ± deviation over seeds. "
    if len(baseline.results) > 1:
        reading += f"* p < 0.05, ** p < 0.01 against {baseline.input.name}, by Welch's test."
    else:
        reading += "The baseline has fewer than two seeds, so nothing is tested."
    notes.insert(0, reading)
    notes.append(f"The linear baseline is TF-IDF over {conditions[-1].input.name}, run once.")
    if cohort.startswith("subgroup"):
        coverage = test["patents"] / (test["patents"] + test["rare_subgroup"])
        notes.append(
            f"Coverage: {coverage:.0%} of labelled test patents have a subgroup common enough to learn."
        )
    if test["unseen"]:
        notes.append(f"True test labels that never occur in training count as misses: {test['unseen']:,}.")
    notes += paper.departures(record, conditions) + ([theirs["note"]] if "note" in theirs else [])
    columns = ["Input", "Classifier", *(m.removeprefix("micro_").replace("_", " ") for m in metrics)]
    return Table(name, layout["title"] or f"{name}: {cohort_title(cohort)}", columns, rows, notes, 2)


def breakdowns(record: Record, cohort: str) -> list[Table]:
    """Test scores by section and by how many training patents a label has."""
    conditions = record.finished(cohort)
    tables = []
    for key, title in (
        ("sections", "micro hF1 by section"),
        ("frequencies", "micro F1 by training patents a label"),
    ):
        groups = conditions[0].results[0][key]
        names = (
            sorted(groups) if key == "sections" else [name for name, _ in FREQUENCY_BANDS if name in groups]
        )
        rows = [
            Row(
                [
                    *describe(c),
                    *(percent([result[key][name]["f1"] for result in c.results]) for name in names),
                ]
            )
            for c in conditions
        ]
        rows.append(
            Row(["true test labels", "", *(Figure(groups[name]["true"], digits=0) for name in names)])
        )
        heading = f"{cohort_title(cohort)}: {title}"
        notes = paper.departures(record, conditions)
        tables.append(Table(f"{key}-{cohort}", heading, ["Input", "Classifier", *names], rows, notes, 2))
    return tables


def thresholds(record: Record, cohort: str) -> Table:
    """The numbers behind the threshold curves."""
    conditions = record.finished(cohort)
    steps = [point["threshold"] for point in conditions[0].results[0]["curve"]]
    rows = []
    for condition in conditions:
        chosen = " ".join(f"{result['threshold']:g}" for result in condition.results)
        points = [
            [result["curve"][i]["micro_hF1"] for result in condition.results] for i in range(len(steps))
        ]
        rows.append(Row([*describe(condition), chosen, *map(percent, points)]))
    title = f"{cohort_title(cohort)}: validation micro hF1 at each threshold"
    columns = ["Input", "Classifier", "Chosen, by seed", *map(str, steps)]
    return Table(f"thresholds-{cohort}", title, columns, rows, paper.departures(record, conditions), 3)
