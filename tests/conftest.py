import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from patray import runtime
from patray.cli import main
from tests import samples

# No test may reach a real service, use the developer's key, or join their cluster.
for name in ("RAY_ADDRESS", "OPENAI_API_KEY", "OPENAI_BASE_URL", "AZURE_OPENAI_API_KEY"):
    os.environ.pop(name, None)
os.environ.update(HF_HUB_OFFLINE="1", AWS_EC2_METADATA_DISABLED="true")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cluster():
    """patray's private Ray, started once."""
    runtime.connect()


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return str(samples.write_encoder(tmp_path_factory.mktemp("encoder")))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A folder of 200 generated patents in six subclasses. Read it only."""
    folder = tmp_path_factory.mktemp("corpus")
    samples.write_corpus(folder / "patents.parquet", samples.patents(200), row_group_size=64)
    return folder


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("real patents are not part of the repository, and ../shared/data is absent")
    return folder


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs `patray ...` in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Outcome(ending.value.code or 0, *capsys.readouterr())

    return run
