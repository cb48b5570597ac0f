"""patray evaluate"""

from typing import Annotated

import typer

from patray.cli.common import Json, show
from patray.evaluate.labels import Scheme, Task


def evaluate_command(
    predictions: Annotated[str, typer.Argument(help="What `patray predict` wrote.")],
    truth: Annotated[str, typer.Option(metavar="CORPUS", help="A corpus with the true labels.")],
    task: Annotated[Task | None, typer.Option(help="By default, the level of the predicted labels.")] = None,
    scheme: Annotated[Scheme | None, typer.Option(help="By default, that of the predictions.")] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score only this split's patents.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score predictions against true labels."""
    from patray.evaluate.predictions import evaluate

    show(evaluate(predictions, truth, task=task, scheme=scheme, split=split), as_json)
