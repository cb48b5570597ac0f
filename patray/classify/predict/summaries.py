"""The summaries that a model reads, for new patents. The folder supplies the prompt, and never a service."""

from dataclasses import dataclass
from typing import Any

from patray.artifacts import Location
from patray.classify.inputs import Input
from patray.classify.model import Card
from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.progress import say
from patray.summarize.prompts import Prompt
from patray.summarize.reader import Summaries
from patray.summarize.settings import SummarizeSettings


@dataclass(frozen=True)
class Supply:
    card: Card
    """With its summary views tied to the summarizer that this command uses."""
    summaries: Summaries | None = None
    made: dict[str, Any] | None = None
    """What summarizing did, or in a dry run would do."""


def check_supply(card: Card, settings: SummarizeSettings, folder: Location | None) -> None:
    """Refuse before any patent is read if the model would have nothing to go on."""
    if settings.backend:
        return
    if folder:
        Summaries.open(folder)
    elif all(view.input.summarized for view in card.views):
        raise UsageError(
            f"the model reads only summaries by {card.summarized[0].model}; name stored ones with "
            "--summaries, or make them with --backend openai (which sends text out), vllm or transformers"
        )


def supply(
    card: Card, corpus: Corpus, settings: SummarizeSettings, folder: Location | None, dry_run: bool
) -> Supply:
    """Make what is missing if a backend is named; else use what `folder` holds; else do without."""
    trained_with = card.summarized[0].model
    settings = settings.replace(model=settings.model or trained_with)
    if settings.model != trained_with:
        say(f"The model learned from summaries by {trained_with}; {settings.model}'s may suit it less")
        card = card.replace(
            views=[view.replace(input=_by(view.input, settings.model)) for view in card.views]
        )
    if folder is None:
        say("No --backend or --summaries is named, so nothing is summarized; the model uses its other views")
        return Supply(card)
    parts = [part for part in card.summarized if part.field in corpus.columns]
    if not parts:
        return Supply(card)
    if not settings.backend:
        return Supply(card, Summaries.open(folder))
    from patray.summarize.pipeline import summarize

    wanted = [(part.field, Prompt(part.prompt, card.prompts[part.prompt])) for part in parts if part.prompt]
    result = summarize(corpus, folder, settings, wanted, dry_run=dry_run)
    say(str(result))
    return Supply(card, None if dry_run else Summaries.open(folder), result.to_dict())


def _by(input: Input, model: str | None) -> Input:
    return Input(parts=tuple(part.replace(model=model) if part.prompt else part for part in input.parts))
