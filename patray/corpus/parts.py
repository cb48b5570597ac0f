"""The last step: gathering each part's records, merging them, and writing the corpus's Parquet files."""

import pickle
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from patray.corpus.job import Job, Tally, skip_log
from patray.corpus.limits import MB
from patray.corpus.merge import merge
from patray.corpus.record import SPLITS, Record
from patray.corpus.stage import RECORDS

_ROW_GROUP_BYTES = 8 * MB


def corpus_schema(fields: list[str]) -> pa.Schema:
    symbols = pa.list_(pa.string())
    texts = dict.fromkeys(["id", *fields], pa.string())
    return pa.schema(
        texts | {"cpc": symbols, "ipc": symbols} | dict.fromkeys(["main_ipc", "date", "split"], pa.string())
    )


def part_name(job: Job, number: int) -> str:
    """Unique to the run, so that a new corpus can be put beside the old one before that is removed."""
    return f"part-{number:05}-{job.work.name[:8]}.parquet"


def sort_by_part(job: Job, number: int) -> Tally:
    """Write a staged file again with a batch for each part that draws on it."""
    routes = job.load("routes", number)
    name = routes["file"][0].as_py()
    records = pa.Table.from_batches([job.load(f"{name}.records")])
    groups = np.split(routes["row"].to_numpy(), np.flatnonzero(np.diff(routes["part"].to_numpy())) + 1)
    job.save(f"{name}.sorted", map(records.take, groups), RECORDS)
    return Tally()


def write_part(job: Job, work: tuple[int, list[str]]) -> Tally:
    number, fields = work
    plan = job.load("plan", number).to_pydict()
    wanted = defaultdict(list)
    for position, batch in enumerate(zip(plan["file"], plan["batch"], strict=True)):
        wanted[batch].append(position)
    runs: dict[int, list[Record]] = {}
    for (file, batch_number), positions in wanted.items():
        staged = job.load(file, batch_number)["records"]
        runs |= {position: pickle.loads(staged[plan["row"][position]].as_buffer()) for position in positions}
    patents: dict[tuple[int, int], list[Record]] = defaultdict(list)
    for position, patent in enumerate(zip(plan["patent"], plan["split"], strict=True)):
        patents[patent] += runs.pop(position)

    tally, rows = Tally(), []
    with skip_log(job, f"part-{number}.skipped", tally) as log:
        for (_, split), records in patents.items():
            row, skips = merge(records)
            rows.append(row | {"split": SPLITS[split] or None})
            for skip in skips:
                log(skip)
            tally.counts["merged"] += sum(not record.authority for record in records) - len(skips) - 1
            tally.counts.update(f"with {name}" for name, value in row.items() if value)
            tally.counts[f"split {SPLITS[split] or 'none'}"] += 1
            tally.counts["unlabelled"] += not (row["cpc"] or row["ipc"])
    tally.counts["patents"] = len(rows)

    table = pa.Table.from_pylist(rows, corpus_schema(fields))
    with (job.work / part_name(job, number)).writing() as draft:
        pq.write_table(
            table,
            draft,
            row_group_size=max(1, len(rows) * _ROW_GROUP_BYTES // max(table.nbytes, 1)),
            compression="zstd",
            # Texts do not repeat, and their minimum and maximum would fill the footer.
            use_dictionary=["split", "date"],
            write_statistics=["id", "split", "date"],
        )
    return tally
