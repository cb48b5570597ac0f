import pytest

from patray.classify.pipeline import train
from patray.classify.settings import TrainSettings


@pytest.fixture(scope="session")
def titles(tmp_path_factory):
    file = tmp_path_factory.mktemp("titles") / "titles.tsv"
    file.write_text("symbol\ttitle\nA\tHUMAN NECESSITIES\nA61B\tDIAGNOSIS; SURGERY\nA61B17/00\tInstruments\n")
    return file


@pytest.fixture(scope="session")
def linear_model(tmp_path_factory, corpus, titles):
    folder = tmp_path_factory.mktemp("linear")
    train(corpus, folder, TrainSettings(method="linear"), titles=[titles])
    return folder


@pytest.fixture(scope="session")
def subgroup_model(tmp_path_factory, corpus, titles, tiny_encoder):
    folder = tmp_path_factory.mktemp("best")
    settings = TrainSettings(task="subgroup", embedder=tiny_encoder, fine_tune=False)
    train(corpus, folder, settings, titles=[titles])
    return folder
