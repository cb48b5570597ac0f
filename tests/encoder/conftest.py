import pytest

from patray.artifacts import Location
from patray.classify.encoder.job import Job
from patray.classify.encoder.settings import EncoderSettings
from patray.classify.inputs import Input
from patray.classify.survey import survey
from patray.corpus.table import Corpus


@pytest.fixture
def plan(corpus, tiny_encoder, tmp_path):
    """Plans a short job on the generated corpus, in a folder of its own."""

    def make(folder="runs", task="subclass", seeds=(0,), source=corpus, **changes):
        input = Input.of("abstract")
        examples = survey(Corpus.open(source), task, "ipc", [input])
        quick = {"name": tiny_encoder, "epochs": 3, "batch_size": 16, "learning_rate": 3e-3}
        return Job.plan(
            examples, input, EncoderSettings(**quick | changes), seeds, Location.of(tmp_path / folder)
        )

    return make
