"""`prepare`: patent files to a corpus, in this process for small inputs and over Ray Data for large ones.

    stage   each chunk of input -> staged records, and an index of a few numbers for each
    plan    the indexes -> which patents stay, their splits and their parts
    write   each part's records -> merged rows in one Parquet file

The steps pass data through the output's own storage. The driver sees file names and counts only.
"""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from patray import __version__, runtime
from patray.artifacts import MANIFEST, Location, Place, claim_folder, fingerprint
from patray.corpus.job import Job, Tally
from patray.corpus.limits import MB
from patray.corpus.parts import corpus_schema, part_name, sort_by_part, write_part
from patray.corpus.plan import make_plan
from patray.corpus.publish import SKIPPED, WORK, publish, sweep
from patray.corpus.record import MAIN_FIELDS
from patray.corpus.result import PrepareResult, why_empty
from patray.corpus.settings import PrepareSettings
from patray.corpus.sources import Inputs
from patray.corpus.stage import stage_chunk
from patray.corpus.table import CORPUS_FORMAT
from patray.errors import PatrayError, UsageError
from patray.progress import Progress

IN_PROCESS_BYTES = 64 * MB
"""Less input than this is read before Ray would have started."""
_DRIVER_PLANS_RECORDS = 100_000

Step = Callable[[Job, Any], Tally]


def prepare(
    inputs: Sequence[Place] | Place, out: Place, settings: PrepareSettings | None = None
) -> PrepareResult:
    """Read patent files, folders, globs and archives into a corpus at `out`, in the order of the input.

    A rerun on unchanged files and settings does nothing, and an interrupted one resumes. A corpus
    already at `out` stays whole until the new one is complete.
    """
    return _make(inputs, out, settings or PrepareSettings(), predicting=False)


def collect(
    inputs: Sequence[Place] | Place,
    out: Place,
    settings: PrepareSettings | None = None,
    fields: Sequence[str] = (),
) -> PrepareResult:
    """Read patents to be classified: no filters or splits, and those without text are kept.

    `fields` are the text fields that the model reads. Each becomes a column, from one of its name.
    """
    settings = settings or PrepareSettings()
    return _make(inputs, out, settings, predicting=True, fields=fields)


def _make(
    targets: Sequence[Place] | Place,
    out: Place,
    settings: PrepareSettings,
    predicting: bool,
    fields: Sequence[str] = (),
) -> PrepareResult:
    out = Location.output(out)
    inputs = Inputs(out)
    inputs.add(settings.test, "test")
    inputs.add([targets] if isinstance(targets, str | os.PathLike | Location) else targets, "patents")
    inputs.add(settings.labels, "labels")
    key = fingerprint(__version__, inputs.mark, settings, predicting, fields)

    existed = out.exists()
    manifest = claim_folder(out, "corpus", CORPUS_FORMAT)
    present = {info.base_name for info in out.list()}
    if manifest.get("fingerprint") == key and present >= set(manifest["files"]):
        sweep(out)
        stored = PrepareResult(**manifest["result"])
        return replace(stored, corpus=str(out), skipped_file=str(out / SKIPPED), unchanged=True)

    further = {name: name for name in fields if name not in MAIN_FIELDS}
    job = Job(settings.replace(columns=further | settings.columns), out / WORK / key, predicting)
    try:
        tally, fields = _run_steps(job, inputs, settings, fields)
    except PatrayError:
        sweep(out)
        if "files" not in manifest:
            (out / MANIFEST).delete()
            if not existed and not out.list():
                out.delete()
        raise
    result = PrepareResult.of(tally, out, corpus_schema(fields).names)
    files = [part_name(job, number) for number in range(tally.counts["parts"])]
    saved = settings.model_dump(mode="json", exclude_defaults=True)
    # A URI can hold credentials.
    saved |= {
        name: [str(Location.of(path)) for path in saved[name]] for name in ("labels", "test") if name in saved
    }
    publish(job.work, out, files, tally.skip_files, fingerprint=key, settings=saved, result=result.to_dict())
    return result


def _run_steps(
    job: Job, inputs: Inputs, asked: PrepareSettings, wanted: Sequence[str]
) -> tuple[Tally, list[str]]:
    """Leave the corpus's parts in the work folder, and return the counts and the text fields."""
    if on_ray := inputs.weight >= IN_PROCESS_BYTES:
        runtime.require("prepare")
        runtime.require_shared_storage(job.work.parent.parent, *inputs.places)

    def perform(title: str, step: Step, items: Sequence[Any], weights: Sequence[int] = ()) -> Tally:
        each, total = _over_ray_data if on_ray else map, Tally()
        with Progress(title, sum(weights) or len(items)) as bar:
            for number, tally in enumerate(each(partial(step, job), items)):
                total.add(tally)
                bar.advance(weights[number] if weights else 1)
        return total

    chunks = list(enumerate(inputs.chunks))
    tally = perform("Reading", stage_chunk, chunks, [chunk.weight for chunk in inputs.chunks])
    if tally.counts["seen"] == tally.counts["skipped"]:
        raise PatrayError(f"no patent was read: {why_empty(tally)}")
    for name, column in asked.columns.items():
        if not tally.counts[f"mapped {name}"]:
            raise UsageError(f"no input has the column '{column}' that was named for {name}")

    is_large = tally.counts["seen"] + tally.counts["labels seen"] > _DRIVER_PLANS_RECORDS
    tally.add(perform("Planning", make_plan, [tally.staged]) if is_large else make_plan(job, tally.staged))
    if asked.labels and not tally.counts["labels joined"] and tally.counts["parts"]:
        problem = (
            why_empty(tally) if not tally.counts["labels unmatched"] else "none of their ids is a patent's"
        )
        raise PatrayError(f"no labels were joined: {problem}")
    if not tally.counts["parts"]:
        raise PatrayError(f"no patent is left: {why_empty(tally)}")

    if tally.counts["scattered"]:
        perform("Joining", sort_by_part, range(tally.counts["scattered"]))
    fields = list(dict.fromkeys([*MAIN_FIELDS, *sorted({*tally.under("read"), *wanted})]))
    tally.add(perform("Writing", write_part, [(number, fields) for number in range(tally.counts["parts"])]))
    return tally, fields


def _over_ray_data(work: Callable[[Any], Tally], items: Sequence[Any]) -> Iterator[Tally]:
    """Like `map`, streamed through Ray Data."""
    import ray.data

    runtime.connect()

    def perform(row: dict[str, Any]) -> dict[str, Any]:
        outcome: Tally | PatrayError
        try:
            outcome = work(pickle.loads(row["item"]))
        except PatrayError as error:
            outcome = error
        return {"outcome": pickle.dumps(outcome)}

    dataset = ray.data.from_items([pickle.dumps(item) for item in items], override_num_blocks=len(items))
    dataset.context.execution_options.preserve_order = True
    # Tasks return only counts, so none need be held back. Queued at once, they leave no core idle.
    dataset.context.set_config("backpressure_policies.enabled", [])
    for row in dataset.map(perform).iter_rows():
        if isinstance(outcome := pickle.loads(row["outcome"]), PatrayError):
            raise outcome
        yield outcome
