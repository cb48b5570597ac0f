import pyarrow.parquet as pq
import pytest

from patray.summarize.pipeline import summarize
from patray.summarize.prompts import PAPER_PROMPTS
from patray.summarize.settings import SummarizeSettings
from tests import samples
from tests.fake_openai import FakeOpenAI, tag


@pytest.fixture
def server():
    with FakeOpenAI(tagged=True) as running:
        yield running


class Project:
    """A corpus of abstracts, a summaries folder and the server between them."""

    def __init__(self, folder, server):
        self.corpus, self.out, self.server = folder / "corpus.parquet", folder / "summaries", server

    def write(self, texts, ids=None):
        """`texts` is a list, or how many to invent."""
        self.texts = [f"Patent {n} is a valve." for n in range(texts)] if isinstance(texts, int) else texts
        self.ids = ids or [f"US{n}" for n in range(len(self.texts))]
        rows = [{"id": patent, "abstract": text} for patent, text in zip(self.ids, self.texts, strict=True)]
        samples.write_corpus(self.corpus, rows, row_group_size=100)
        return self

    def run(self, prompts=("patent",), dry_run=False, limit=None, **settings):
        settings = SummarizeSettings.parse({"backend": "openai", "base_url": self.server.url} | settings)
        wanted = [("abstract", prompt) for prompt in prompts]
        return summarize(self.corpus, self.out, settings, wanted, dry_run=dry_run, limit=limit)

    def arguments(self, *more, backend="openai"):
        words = ["summarize", self.corpus, "--out", self.out, "--backend", backend]
        return [str(word) for word in [*words, "--base-url", self.server.url, *more]]

    def rows(self):
        rows = pq.read_table(self.out).to_pylist()
        assert len({(row["id"], row["prompt"], row["model"]) for row in rows}) == len(rows)
        return {row["id"]: row for row in rows}

    def assert_complete(self):
        """Every patent has one row, made from its own text."""
        made_from = {patent: row["summary"].split()[-1] for patent, row in self.rows().items()}
        tags = [tag(PAPER_PROMPTS["patent"], text) for text in self.texts]
        assert made_from == dict(zip(self.ids, tags, strict=True))


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server)
