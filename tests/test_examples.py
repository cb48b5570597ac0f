import pyarrow as pa
import pytest

from patray.classify.inputs import Input
from patray.classify.survey import survey
from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.summarize.pipeline import summarize
from patray.summarize.reader import Summaries
from patray.summarize.settings import SummarizeSettings
from tests import samples
from tests.fake_openai import FakeOpenAI

ABSTRACT = Input.of("abstract")


def corpus_of(path, rows):
    return Corpus.open(samples.write_corpus(path / "c.parquet", rows, row_group_size=7))


def test_inputs_cut_and_join_fields():
    batch = pa.table({"id": ["a", "b"], "title": ["Jaw", " "], "claims": ["1. A\n jaw  that bites", None]})
    assert Input.of("claims:3").texts(batch) == ["1. A jaw", None]
    assert Input.of("title+claims:2").texts(batch) == ["Jaw\n1. A", None]
    assert Input.of("claims:summary:patent").name == "claims:summary"


def test_a_missing_or_stale_summary_is_never_replaced(tmp_path):
    rows = samples.patents(20)
    with FakeOpenAI() as server:
        settings = SummarizeSettings(backend="openai", base_url=server.url)
        summarize(corpus_of(tmp_path, rows[:-1]), tmp_path / "s", settings, [("claims", "patent")])
    summaries = Summaries.open(tmp_path / "s")
    input = Input.of("title+claims:summary").resolve(summaries)
    rows[0]["claims"] += " edited"
    texts = input.texts(pa.Table.from_pylist(rows), summaries)
    assert [row for row, text in enumerate(texts) if text is None] == [0, 19]
    with pytest.raises(UsageError, match="2 patents have no summary of their present text"):
        survey(corpus_of(tmp_path, rows), "subclass", "ipc", [input], summaries)
    with pytest.raises(UsageError, match="no summaries for 'claims:summary:simple'"):
        Input.of("claims:summary:simple").resolve(summaries)


def test_unlabelled_and_blank_patents_are_left_out_and_counted(tmp_path):
    rows = samples.patents(30)
    rows[0]["ipc"], rows[1]["abstract"], rows[2]["ipc"], rows[6]["split"] = [], " ", ["f16b 5/00"], "Dev"
    examples = survey(corpus_of(tmp_path, rows), "subclass", "ipc", [ABSTRACT])
    assert [examples.census["train"][key] for key in ("patents", "unlabelled", "no_text")] == [16, 1, 1]
    assert (examples.frequencies["F16B"], examples.count("valid")) == (1, 6)
    ids = [row["id"] for row in rows[2:] if row["split"] == "train"]
    assert [id for batch in examples.batches("train", [ABSTRACT], 3, 11, size=4) for id in batch.ids] == ids[
        3:11
    ]


def test_subgroups_need_seven_training_patents(tmp_path):
    rows = samples.patents(100)
    for row, symbol in zip(
        [r for r in rows if r["split"] == "train"], ["F16B5/00"] * 6 + ["F16B5/02"] * 7, strict=False
    ):
        row["main_ipc"] = symbol
    rows[8]["main_ipc"] = "F16B5/00"
    examples = survey(corpus_of(tmp_path, rows), "subgroup", "ipc", [ABSTRACT])
    assert (examples.frequencies["F16B5/02"], "F16B5/00" in examples.frequencies) == (7, False)
    kept = [row["id"] for row in rows if row["split"] == "test" and row["main_ipc"] in examples.frequencies]
    assert [id for batch in examples.batches("test", []) for id in batch.ids] == kept
    assert examples.census["test"]["rare_subgroup"] == 20 - len(kept)


def test_a_patent_on_both_sides_is_refused(tmp_path):
    rows = samples.patents(20)
    with pytest.raises(UsageError, match="such as US9000000"):
        survey(corpus_of(tmp_path, [*rows, rows[0] | {"split": "test"}]), "subclass", "ipc", [ABSTRACT])
