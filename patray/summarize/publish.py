"""Bringing the visible table in line with the replies.

A patent's row stays in the part where it was first written, and new patents follow in corpus order.
So each write leaves one row for each id, and a reader that walks the corpus reads few row groups.
"""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from patray.artifacts import Location
from patray.summarize.jobs import Job
from patray.summarize.plan import Ledger, Rows, find
from patray.summarize.store import FAILURES, GROUP_ROWS, REPEATED_ID, TABLE, Store, take_rows

PART_ROWS = 50_000
_FROM_REPLIES = ["summary", "input_tokens", "output_tokens", "truncated", "finish_reason"]


def publish(store: Store, job: Job, index: Location) -> dict[str, Any]:
    """Update one job's table and list of failures, and return its counts for the indexed corpus."""
    ledger = Ledger(store, job, index.read_table())
    _update_parts(store, job, ledger)
    reasons = _update_failures(store, job, ledger)
    counts: dict[str, Any] = ledger.counts() | {"truncated": 0, "cut_off": 0, "reasons": reasons}
    columns = ["id", "truncated", "finish_reason"]
    flagged = pc.field("truncated") | (pc.field("finish_reason") == "length")
    marked = [TABLE.empty_table().select(columns)]
    marked += [
        store.root.at(p.path).read_table(columns).filter(flagged) for p in store.parts(job.table).values()
    ]
    table = pa.concat_tables(marked)
    table = table.take(pa.array(rows := find(ledger.index["id"], table["id"])[ledger.done], mask=rows < 0))
    counts["truncated"] = pc.sum(table["truncated"]).as_py() or 0
    counts["cut_off"] = pc.sum(pc.equal(table["finish_reason"], "length")).as_py() or 0
    return counts


def _update_parts(store: Store, job: Job, ledger: Ledger) -> None:
    fresh = ledger.done & ~ledger.current
    # A summary from other settings stays until its successor arrives; one of other text goes at once.
    stale = (ledger.wanted & ~ledger.done & (~ledger.same_text | ledger.failed)) | (ledger.first < 0)
    ids, part_of = ledger.table["id"], ledger.table["part"].to_numpy()
    remove = find(ids, ids) != np.arange(len(ids))  # Only two writers at once can have doubled a row.
    remove[ledger.in_table[stale & (ledger.in_table >= 0)]] = True
    successor = np.full(len(ids), -1)
    replaced = np.flatnonzero(fresh & (ledger.in_table >= 0))
    successor[ledger.in_table[replaced]] = replaced

    for number in np.unique(part_of[remove | (successor >= 0)]).tolist():
        here = part_of == number
        file = store.part(job.table, number)
        old, new = file.read_table(), successor[here]
        order = np.arange(len(old))
        order[new >= 0] = len(old) + np.arange((new >= 0).sum())
        table = pa.concat_tables([old, _rows(job, ledger, new[new >= 0])])
        _write_part(file, table.take(order[~remove[here]]))

    added = np.flatnonzero(fresh & (ledger.in_table < 0))
    number = max(store.parts(job.table), default=0)
    while len(added):
        file = store.part(job.table, number)
        old = file.read_table() if file.exists() else TABLE.empty_table()
        if room := max(PART_ROWS - len(old), 0):
            _write_part(file, pa.concat_tables([old, _rows(job, ledger, added[:room])]))
        added, number = added[room:], number + 1


def _rows(job: Job, ledger: Ledger, rows: Rows) -> pa.Table:
    """Table rows for these rows of the index, with the text of their replies."""
    if not len(rows):
        return TABLE.empty_table()
    places = ledger.replies.select(["file", "row"]).take(ledger.in_log[rows])
    file, row = places["file"].to_numpy(), places["row"].to_numpy()
    found = [
        take_rows(ledger.files[number], row[file == number], _FROM_REPLIES) for number in np.unique(file)
    ]
    replies = pa.concat_tables(found).take(np.argsort(np.argsort(file, kind="stable")))
    index = ledger.index.take(rows)
    names = {"field": job.field, "prompt": job.prompt.name, "model": job.model}
    columns = {name: pa.repeat(value, len(rows)) for name, value in names.items()}
    columns |= {name: replies[name] for name in _FROM_REPLIES}
    columns |= {"id": index["id"], "text_hash": index["text_hash"], "request_hash": ledger.request_hash[rows]}
    columns["truncated"] = pc.or_(replies["truncated"], index["cut"])
    return pa.table(columns, TABLE)


def _write_part(file: Location, table: pa.Table) -> None:
    """The footer has the sum of the rows' hashes, which does not depend on how rows fall into parts."""
    parts = [table["id"], table["text_hash"].cast(pa.string()), table["summary"]]
    rows = pc.binary_join_element_wise(*parts, "\0").cast(pa.binary()).to_pylist()
    checksum = sum(int.from_bytes(hashlib.sha256(row).digest()[:8]) for row in rows) % 2**64
    with file.writing() as draft:
        repeating = ["field", "prompt", "model", "finish_reason"]
        options = {"compression": "zstd", "use_dictionary": repeating, "write_statistics": ["id", *repeating]}
        with pq.ParquetWriter(draft, TABLE, **options) as writer:
            writer.write_table(table, GROUP_ROWS)
            writer.add_key_value_metadata({"patray.checksum": str(checksum)})


def _update_failures(store: Store, job: Job, ledger: Ledger) -> dict[str, int]:
    """Rewrite the list of patents that have no summary for good, and count this corpus's by cause."""
    index, old = ledger.index, ledger.failures
    rows = np.flatnonzero(ledger.failed)
    logged, listed = ledger.in_log[rows], ledger.in_failures[rows]
    reasons = pc.coalesce(
        ledger.replies["error"].take(pa.array(logged, mask=logged < 0)),
        old["reason"].take(pa.array(listed, mask=listed < 0)),
    )
    hashes = index["text_hash"].to_numpy()
    clashes = np.flatnonzero(ledger.repeated & (hashes != hashes[ledger.first]))
    table = pa.concat_tables(
        [
            pa.table([index["id"].take(rows), hashes[rows], reasons], FAILURES),
            pa.table([index["id"].take(clashes), hashes[clashes], [REPEATED_ID] * len(clashes)], FAILURES),
            old.filter(find(old["id"], index["id"]) < 0) if len(old) else old,
        ]
    )
    if not table.equals(old):
        store.failures(job.table).write_table(table)
    causes = pc.value_counts(pc.replace_substring_regex(reasons, "(?s):.*", "")).to_pylist()
    return {cause["values"]: cause["counts"] for cause in causes}
