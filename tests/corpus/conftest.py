import itertools
import json
from dataclasses import dataclass

import pyarrow.parquet as pq
import pytest

from patray.corpus.pipeline import prepare
from patray.corpus.result import PrepareResult
from patray.corpus.settings import PrepareSettings


@dataclass
class Prepared:
    result: PrepareResult
    rows: dict
    skips: list

    @property
    def only(self):
        (row,) = self.rows.values()
        return row

    @property
    def reasons(self):
        return [skip["reason"] for skip in self.skips]

    def split(self, name):
        return {id for id, row in self.rows.items() if row["split"] == name}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def run(tmp_path):
    """Prepares a new corpus, and checks that every record is accounted for."""
    numbers = itertools.count()

    def run(*inputs, **settings):
        out = tmp_path / f"corpus-{next(numbers)}"
        result = prepare(inputs, out, PrepareSettings.parse(settings))
        rows = pq.read_table(out).to_pylist()
        skips = [json.loads(line) for line in (out / "_skipped.jsonl").read_bytes().splitlines()]
        assert result.records == result.patents + result.merged + result.skipped
        assert len(rows) == len({row["id"] for row in rows}) == result.patents
        assert len(skips) == result.skipped + result.labels.get("skipped", 0)
        if labels := result.labels:
            assert labels["seen"] == labels["joined"] + labels["unmatched"] + labels["skipped"]
        return Prepared(result, {row["id"]: row for row in rows}, skips)

    return run
