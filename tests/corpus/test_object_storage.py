import pyarrow.parquet as pq
import pytest

from patray.artifacts import Location
from patray.corpus import pipeline, plan, sources
from patray.corpus.pipeline import prepare
from patray.corpus.table import Corpus
from tests.cluster.test_storage import bucket  # noqa: F401
from tests.corpus.documents import jsonl, weekly
from tests.corpus.test_archives import FILES, seven_zipped

pytestmark = pytest.mark.slow


def test_globs_ranges_and_volumes_are_read_and_a_corpus_is_replaced(bucket, monkeypatch):  # noqa: F811
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(sources, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(plan, "PART_BYTES", 8_000)
    raw, out, archive = Location.of(bucket("raw")), Location.of(bucket("corpus")), seven_zipped(FILES)
    (raw / "old/a.7z.001").write_bytes(archive[:200])
    (raw / "old/a.7z.002").write_bytes(archive[200:])
    (raw / "new/a.xml").write_bytes(weekly(60).encode())
    claims = [{"id": f"US{7_000_000 + n * 7 % 60}", "claims": "A claim"} for n in range(60)]
    (raw / "new/b.jsonl").write_bytes(jsonl(claims).encode())
    assert prepare([raw / "old"], out).patents == 6

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "write_part", interrupt)
        with pytest.raises(KeyboardInterrupt):
            prepare([bucket("raw/n*/*")], out)
    assert Corpus.open(out).rows == 6

    result = prepare([bucket("raw/n*/*")], out)
    assert (result.patents, result.merged, result.columns["claims"]) == (60, 60, 60)
    assert pq.read_table(out.path, filesystem=out.fs).num_rows == 60
    assert not (out / "_work").list(recursive=True)
    assert prepare([bucket("raw/n*/*")], out).unchanged
