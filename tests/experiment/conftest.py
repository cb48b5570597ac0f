from dataclasses import dataclass
from pathlib import Path

import pytest

from patray.workflow.stages import run
from tests import samples
from tests.fake_openai import FakeOpenAI

HOSTILE = '=1+1 </td><script>document.title="ran"</script><img src=x> 50% & $a_b$ \\input{x} jaw'

RECIPE = """
[data]
corpus = '{corpus}'

[quality]
bertscore_model = '{encoder}'
bertscore_layer = 2

[encoder]
name = '{encoder}'
epochs = 2
batch_size = 16
learning_rate = 3e-3

[sweep]
seeds = [0, 1]

[tables.fields]
scheme = "ipc"
inputs = ["abstract", "claims:summary"]

[tables.subgroups]
task = "subgroup"
inputs = ["claims:summary"]

[tables.cpc]
scheme = "cpc"
labels_from = "join them from cpc.tsv"
inputs = ["abstract:summary"]
"""


@dataclass
class Finished:
    recipe: Path
    out: Path
    server: FakeOpenAI
    result: dict

    @property
    def options(self):
        return {"out": self.out, "summarizer": {"backend": "openai", "base_url": self.server.url}}


@pytest.fixture(scope="session")
def finished(cluster, tiny_encoder, tmp_path_factory):
    """One whole run, on a corpus with no CPC labels, a refused summary, and text that looks like code."""
    folder = tmp_path_factory.mktemp("finished")
    rows = [row | {"cpc": None} for row in samples.patents(200)]
    rows[0]["claims"] += " [[refuse]]"
    rows[8] |= {"claims": HOSTILE, "ipc": [*rows[8]["ipc"], "F16B5/00"]}
    rows[9]["main_ipc"] = "F16B5/00"
    corpus = samples.write_corpus(folder / "patents.parquet", rows)
    (folder / "small.toml").write_text(RECIPE.format(corpus=corpus, encoder=tiny_encoder))
    with FakeOpenAI() as server:
        done = Finished(folder / "small.toml", folder / "run", server, {})
        done.result = run(done.recipe, **done.options)
        yield done
