"""The report's tables about the data, the summaries, and what they cost and bought."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from patray.evaluate.assess import patent_counts
from patray.evaluate.significance import hf1_gain
from patray.experiment.record import Condition, Record
from patray.experiment.report import paper
from patray.experiment.report.scores import cohort_title, describe
from patray.experiment.report.table import Figure, Row, Table


def gains(record: Record) -> Iterator[Table]:
    """The best summarized input against the best without summaries, both chosen on validation."""
    rows, compared = [], []
    for cohort in record.facts["cohorts"]:
        conditions = record.finished(cohort)
        summarized = [c for c in conditions if c.input.summarized]
        if not summarized:
            continue
        best = max(summarized, key=lambda c: c.validation)
        alike = [c for c in conditions if c.classifier == best.classifier and not c.input.summarized]
        rivals = [max(alike, key=lambda c: c.validation)] if alike else []
        for rival in rivals + [c for c in conditions if c.is_linear]:
            gain = hf1_gain(_counts(best), _counts(rival))
            interval, verdict = "", "too little to tell"
            if gain.low is not None and gain.high is not None:
                interval = f"({100 * gain.low:+.1f}, {100 * gain.high:+.1f})"
                if len(best.results) > 1:
                    verdict = (
                        "better" if gain.low > 0 else "worse" if gain.high < 0 else "no clear difference"
                    )
            names = [cohort_title(cohort), best.input.name, ", ".join(map(str, describe(rival))), verdict]
            cost = sum(table["spent"]["dollars"] for table in _summary_tables(record, [best]))
            rows.append(Row([*names, Figure(100 * gain.mean), interval, Figure(cost, digits=2)]))
        compared.append(best)
    if rows:
        columns = ["Task", "Best summaries", "Against", "Summaries are", "Gain", "95% interval", "Cost, USD"]
        note = (
            "Points of test micro hF1. Each side is the best of its kind on validation. The interval "
            "allows for both the seeds and the draw of test patents. The cost is all that was paid for that "
            "input's summaries."
        )
        yield Table(
            "gain", "The gain from summaries", columns, rows, [note, *paper.departures(record, compared)], 4
        )


def census(record: Record) -> Table:
    rows = []
    for cohort, splits in record.facts["cohorts"].items():
        theirs = paper.published(record).get("census", {}).get(cohort.split("-")[0])
        for index, (split, n) in enumerate(splits.items()):
            counts = [n["labels"], n["unseen"], n["unlabelled"], n["no_text"], n["rare_subgroup"]]
            sizes = [Figure(n["patents"], digits=0), Figure(n["assignments"] / n["patents"], digits=2)]
            rows.append(Row([cohort_title(cohort), split, *sizes, *(Figure(c, digits=0) for c in counts)]))
            if theirs:
                rows.append(Row(["published", split, *theirs[index], *[""] * 4], published=True))
    columns = ["Task", "Split", "Patents", "Labels a patent", "Labels", "True labels unseen in training"]
    columns += ["Left out: unlabelled", "Left out: no text or summary", "Left out: rare subgroup"]
    return Table(
        "table1", "Table 1. The patents", columns, rows, paper.departures(record, [], tuned=False), 2
    )


def quality(record: Record) -> Iterator[Table]:
    rows = []
    for found in record.facts["quality"]:
        scores = [found[key] for key in ("rouge1", "rougeL", "bertscore_f1", "copied")]
        sizes = [Figure(found["patents"], digits=0), Figure(found["words_mean"], found["words_std"])]
        cells = ["not computed" if score is None else Figure(score, digits=3) for score in scores]
        rows.append(Row([found["field"], found["prompt"], *sizes, *cells]))
        theirs = paper.published(record).get("quality", {}).get(found["field"])
        if theirs and found["prompt"] == "patent":
            rows.append(Row([found["field"], "published", "", *theirs, ""], published=True))
    if rows:
        notes = ["Scored against the abstract. Copied is the share of a summary that repeats its input."]
        if (model := record.facts["bertscore_model"]) and not model.endswith("roberta-large"):
            notes.append(f"BERTScore uses {model}, where the paper has roberta-large.")
        notes += paper.departures(record, list(record.conditions.values()), tuned=False)
        columns = ["Field", "Prompt", "Patents", "Words", "ROUGE-1", "ROUGE-L", "BERTScore F1", "Copied"]
        yield Table("table5", "Table 5. The summaries", columns, rows, notes, 2)


def copying(record: Record) -> list[str]:
    return [
        f"{found['model']} copies instead of summarizing: {found['copied']:.0%} of what it wrote for "
        f"{found['field']} with the {found['prompt']} prompt repeats its input."
        for found in record.facts["quality"]
        if found["copies"]
    ]


def examples(record: Record) -> Iterator[Table]:
    rows = [
        Row([patent["id"], field, prompt, " ".join(patent["labels"]), texts["original"] or "", summary or ""])
        for patent in record.facts["examples"]
        for field, texts in patent["fields"].items()
        for prompt, summary in texts["summaries"].items()
    ]
    if rows:
        columns = ["Patent", "Field", "Prompt", "Labels", "Original, first 100 words", "Summary"]
        yield Table("examples", "Test patents beside their summaries", columns, rows, [], len(columns))


def costs(record: Record) -> Iterator[Table]:
    rows = []
    for table in _summary_tables(record, list(record.conditions.values())):
        spent = table["spent"]
        counts = [
            table["done"],
            table["failed"],
            spent["requests"],
            spent["input_tokens"],
            spent["output_tokens"],
        ]
        figures = [*(Figure(count, digits=0) for count in counts), Figure(spent["dollars"], digits=2)]
        rows.append(
            Row([table["field"], table["prompt"], table["model"], *figures, _clock(spent["seconds"])])
        )
    if rows:
        columns = [
            "Field",
            "Prompt",
            "Model",
            "Done",
            "Failed",
            "Requests",
            "Tokens in",
            "Tokens out",
            "USD",
            "Time",
        ]
        yield Table(
            "cost", "Summarizing", columns, rows, ["All that was ever spent in the summaries folder."], 3
        )
    rows, total = [], 0.0
    for condition in (c for c in record.conditions.values() if c.results):
        seconds, first = sum(result["seconds"] for result in condition.results), condition.results[0]
        where = f"{first.get('workers', 1)} × {'GPU' if first.get('device') == 'cuda' else 'CPU'}"
        names = [cohort_title(condition.cohort), *describe(condition), where]
        rows.append(Row([*names, Figure(len(condition.results), digits=0), _clock(seconds)]))
        total += seconds
    note = f"{_clock(total)} in all, with scoring and the frozen layers. Trials may overlap in time."
    yield Table(
        "time", "Training", ["Task", "Input", "Classifier", "Workers", "Seeds", "Time"], rows, [note], 4
    )


def readings(record: Record) -> Table:
    rows = [Row(list(reading)) for reading in paper.readings(record)]
    return Table(
        "readings",
        "What the paper leaves open, and how this run read it",
        ["Question", "Reading"],
        rows,
        [],
        2,
    )


def _counts(condition: Condition) -> Any:
    return np.stack(
        [patent_counts(condition.folder / f"seed-{result['seed']}") for result in condition.results]
    )


def _summary_tables(record: Record, conditions: Sequence[Condition]) -> list[dict[str, Any]]:
    used = {(part.field, part.prompt, part.model) for c in conditions for part in c.input.summarized}
    return [
        table
        for table in record.facts["summaries"]
        if (table["field"], table["prompt"], table["model"]) in used
    ]


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
