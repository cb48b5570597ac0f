"""From a recipe's tables to the classifiers that must be trained, each once however many tables show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from patray.artifacts import Location
from patray.classify.encoder.job import Job
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.examples import SPLITS, Examples
from patray.classify.inputs import Input, Part, fields_of
from patray.classify.survey import EmptySplit, survey
from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.evaluate.assess import Judge
from patray.evaluate.labels import Scheme, Task, choose_scheme, label_column
from patray.experiment.baseline import LINEAR, Baseline
from patray.experiment.settings import SweepSettings, TableSettings
from patray.hub import model_folder
from patray.summarize.prompts import Prompt, load_prompt
from patray.summarize.reader import Summaries

_USUAL_FIELDS = ("title", "abstract", "claims", "description")


@dataclass(frozen=True)
class Comparison:
    """A table that the corpus can support."""

    task: Task
    scheme: Scheme
    inputs: tuple[Input, ...]
    encoders: tuple[str, ...]

    @property
    def cohort(self) -> str:
        """Tables of one cohort are scored on the same patents."""
        return f"{self.task}-{self.scheme}"


@dataclass(frozen=True)
class Design:
    """What a sweep will do, known before anything is summarized."""

    corpus: Corpus
    comparisons: Mapping[str, Comparison]
    skipped: Mapping[str, str]
    """The reason, for each table that cannot run."""
    prompts: Mapping[str, Prompt]

    @property
    def inputs(self) -> list[Input]:
        return list(dict.fromkeys(input for table in self.comparisons.values() for input in table.inputs))

    @property
    def summarized(self) -> list[tuple[str, Prompt]]:
        """The fields and prompts whose summaries the tables need."""
        parts = dict.fromkeys(part for input in self.inputs for part in input.summarized)
        return [(part.field, self.prompts[str(part.prompt)]) for part in parts]


def design(corpus: Corpus, tables: Mapping[str, TableSettings], encoder: str) -> Design:
    """Check everything that can be checked without summaries. Tables that lack labels are set aside."""
    prompts: dict[str, Prompt] = {}

    def named(part: Part) -> Part:
        if part.prompt is None:
            return part
        prompt = load_prompt(part.prompt)
        prompts[prompt.name] = prompt
        return part.replace(prompt=prompt.name)

    inputs = {
        name: tuple(
            dict.fromkeys(Input(parts=tuple(map(named, Input.of(spec).parts))) for spec in table.inputs)
        )
        for name, table in tables.items()
    }
    every = [input for group in inputs.values() for input in group]
    corpus.require(fields_of(every))
    for name in {name for table in tables.values() for name in table.encoders or [encoder]}:
        model_folder(name, weights=False)
    sources = [Input(parts=tuple(Part(field=part.field) for part in input.parts)) for input in every]
    problems: dict[tuple[Task, Scheme], str | None] = {}
    comparisons, skipped = {}, {}
    for name, table in tables.items():
        scheme = table.scheme or (
            "ipc" if table.task == "subgroup" else choose_scheme(corpus, table.task, None)
        )
        if table.task == "subgroup" and scheme == "cpc":
            choose_scheme(corpus, table.task, scheme)
        if (table.task, scheme) not in problems:
            problems[table.task, scheme] = _problem(corpus, table.task, scheme, list(dict.fromkeys(sources)))
        if problem := problems[table.task, scheme]:
            skipped[name] = "; ".join(filter(None, [problem, table.labels_from]))
        else:
            encoders = tuple(dict.fromkeys(table.encoders or [encoder]))
            comparisons[name] = Comparison(table.task, scheme, inputs[name], encoders)
    if not comparisons:
        raise UsageError(next(iter(skipped.values())))
    return Design(corpus, comparisons, skipped, prompts)


def _problem(corpus: Corpus, task: Task, scheme: Scheme, sources: Sequence[Input]) -> str | None:
    if label_column(task, scheme) not in corpus.columns:
        return f"{corpus.location} has no '{label_column(task, scheme)}' column"
    try:
        survey(corpus, task, scheme, sources, needs=SPLITS)
    except EmptySplit as error:
        return str(error)
    return None


@dataclass
class Grid:
    """The trials of a design, each under a key such as `subclass-ipc/claims:summary/ENCODER`."""

    cohorts: dict[str, Examples] = field(default_factory=dict)
    trials: dict[str, Job | Baseline] = field(default_factory=dict)
    conditions: dict[str, dict[str, Any]] = field(default_factory=dict)
    rows: dict[str, list[str]] = field(default_factory=dict)
    """For each table, its conditions with the baseline first."""


def lay_out(
    design: Design,
    summaries: Summaries | None,
    summarizer: str | None,
    encoder: EncoderSettings,
    settings: SweepSettings,
    folder: Location,
) -> Grid:
    """Plan the trials in `folder`. Only patents that have every input of the design take part."""
    resolved = {input: input.resolve(summaries, summarizer) for input in design.inputs}
    usual = [name for name in _USUAL_FIELDS if name in design.corpus.columns]
    whole = Input.of("+".join(dict.fromkeys([*usual, *fields_of(design.inputs)])))
    inputs = list(dict.fromkeys([*resolved.values(), whole]))
    grid = Grid()
    for name, table in design.comparisons.items():
        if table.cohort not in grid.cohorts:
            grid.cohorts[table.cohort] = survey(
                design.corpus, table.task, table.scheme, inputs, summaries, needs=SPLITS
            )
        examples = grid.cohorts[table.cohort]
        judge = Judge(table.task, examples.frequencies, settings.at_least_one, settings.threshold)
        trials: list[tuple[str, Job | Baseline]] = [
            (
                model,
                Job.plan(
                    examples, resolved[input], encoder.replace(name=model), settings.seeds, folder, judge
                ),
            )
            for model in table.encoders
            for input in table.inputs
        ]
        trials.append((LINEAR, Baseline.plan(examples, whole, folder, judge)))
        grid.rows[name] = []
        for model, trial in trials:
            key = f"{table.cohort}/{trial.input.name}/{model}"
            grid.rows[name].append(key)
            grid.trials[key] = trial
            grid.conditions[key] = {
                "cohort": table.cohort,
                "input": trial.input.model_dump(),
                "classifier": model,
                "folder": trial.folder.name,
                "seeds": list(trial.seeds),
            }
    return grid
