"""Every command as a function, with the settings that they take. docs/python.md has an example."""

from patray.classify.encoder.settings import EncoderSettings
from patray.classify.pipeline import train
from patray.classify.predict.pipeline import predict
from patray.classify.settings import PredictSettings, TrainSettings
from patray.corpus.fetch import fetch
from patray.corpus.pipeline import prepare
from patray.corpus.settings import PrepareSettings
from patray.errors import PatrayError, Stopped, UsageError
from patray.evaluate.predictions import evaluate
from patray.experiment.report.page import report
from patray.recipes.recipe import init
from patray.summarize.pipeline import summarize
from patray.summarize.settings import SummarizeSettings
from patray.workflow.stages import run, sweep
from patray.workflow.status import status

__all__ = [
    "EncoderSettings",
    "PatrayError",
    "PredictSettings",
    "PrepareSettings",
    "Stopped",
    "SummarizeSettings",
    "TrainSettings",
    "UsageError",
    "evaluate",
    "fetch",
    "init",
    "predict",
    "prepare",
    "report",
    "run",
    "status",
    "summarize",
    "sweep",
    "train",
]
