import pytest

from patray.classify.pipeline import train
from patray.classify.settings import TrainSettings
from patray.summarize.pipeline import summarize
from patray.summarize.settings import SummarizeSettings
from tests import samples
from tests.fake_openai import FakeOpenAI

PROMPT = "Say what is claimed."


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with a corpus, its summaries by a custom prompt, and two models that read them."""
    folder = tmp_path_factory.mktemp("summarized")
    corpus = samples.write_corpus(folder / "corpus.parquet", samples.patents(60))
    (folder / "short.txt").write_text(PROMPT)
    with FakeOpenAI() as server:
        settings = SummarizeSettings(backend="openai", base_url=server.url)
        summarize(corpus, folder / "summaries", settings, [("claims", folder / "short.txt")])
    (folder / "short.txt").unlink()
    for name, inputs in [("mixed", ()), ("only", ("claims:summary:short",))]:
        train(
            corpus,
            folder / name,
            TrainSettings(method="linear", inputs=inputs),
            summaries=folder / "summaries",
        )
    assert server.url not in (folder / "only/_patray.json").read_text()
    return folder


@pytest.fixture
def server(monkeypatch):
    with FakeOpenAI() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        yield running


@pytest.fixture
def new(tmp_path):
    return samples.write_corpus(tmp_path / "new.parquet", samples.patents(4, seed=3, start=500))


def test_without_a_backend_nothing_is_sent(cli, trained, server, new):
    row = cli("predict", trained / "mixed", new, "--json").json["predictions"][0]
    assert row["labels"]
    assert [name.rpartition("-")[0] for name in row["missing"]] == ["claims:summary:short"]
    refusal = cli("predict", trained / "only", new)
    assert refusal.code == 2
    assert "--backend" in refusal.err
    assert not server.requests


def test_stored_summaries_are_used_and_never_replaced_by_original_text(cli, trained, new):
    stored = ("--summaries", trained / "summaries", "--json")
    assert not cli("predict", trained / "only", trained / "corpus.parquet", *stored).json["unclassified"]
    row = cli("predict", trained / "only", new, *stored).json["predictions"][0]
    assert not row["labels"]
    assert "claims:summary" in row["reason"]


def test_a_named_backend_gets_the_model_s_prompt_and_is_paid_once(cli, trained, server, new, tmp_path):
    command = ["predict", trained / "only", new, "--out", tmp_path / "p.csv", "--json"]
    command += ["--backend", "openai", "--base-url", server.url]
    assert cli(*command, "--dry-run").json["summaries"]["quote"]["requests"] == 4
    assert cli(*command, "--budget", 0, "--price", "1,1").code == 3
    assert not server.billed
    assert not (tmp_path / "p.csv").exists()
    for _ in range(2):
        result = cli(*command).json
        assert (result["patents"], result["unclassified"], len(server.billed)) == (4, {}, 4)
    assert server.requests[-1]["body"]["messages"][0]["content"] == PROMPT


def test_a_pasted_text_is_summarized_and_leaves_nothing_behind(cli, trained, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["--backend", "openai", "--base-url", server.url, "--json"]
    result = cli("predict", trained / "only", "--text", "tablet dose coating drug release", *options).json
    assert result["predictions"][0]["labels"][0] == "A61K"
    assert len(server.billed) == 1
    assert not list(tmp_path.iterdir())
