import pytest

from tests.cluster.harness import Cluster
from tests.fake_openai import FakeOpenAI

RECIPE = """
[data]
corpus = '{corpus}'
[summarize]
backend = "openai"
base_url = "{url}"
[quality]
bertscore_model = ""
[encoder]
name = '{encoder}'
epochs = 12
batch_size = 4
[sweep]
seeds = [0, 1]
[tables.fields]
inputs = ["abstract", "claims:summary"]
"""


@pytest.fixture
def nodes():
    cluster = Cluster()
    yield cluster
    cluster.close()


@pytest.fixture
def server():
    with FakeOpenAI() as running:
        yield running


@pytest.fixture
def recipe(corpus, tiny_encoder, server, tmp_path):
    (tmp_path / "small.toml").write_text(RECIPE.format(corpus=corpus, encoder=tiny_encoder, url=server.url))
    return tmp_path / "small.toml"
