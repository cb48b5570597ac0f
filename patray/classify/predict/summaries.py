"""The summaries that a model reads, for new patents. Its folder supplies the prompt, and never a service."""

from dataclasses import dataclass
from typing import Any

from patray.artifacts import Location, Place
from patray.classify.inputs import Input, fields_of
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
    settings: SummarizeSettings
    folder: Location | None = None

    @staticmethod
    def plan(card: Card, settings: SummarizeSettings, folder: Place | None) -> "Supply":
        """It refuses, before any patent is read, if the model would have nothing to go on."""
        if not card.summarized:
            if settings.backend or folder:
                say("The model reads no summaries, so none are made or used")
            return Supply(card, settings)
        trained_with = card.summarized[0].model
        settings = settings.replace(model=settings.model or trained_with)
        if settings.model != trained_with:
            say(f"The model learned from summaries by {trained_with}; {settings.model}'s may suit it less")
            views = [view.replace(input=_by(view.input, settings.model)) for view in card.views]
            card = card.replace(views=views)
        if settings.backend:
            return Supply(card, settings, Location.output(folder) if folder else None)
        if folder:
            return Supply(card, settings, Summaries.open(folder).location)
        if all(view.input.summarized for view in card.views):
            raise UsageError(
                f"the model reads only summaries by {trained_with}; name stored ones with --summaries, "
                "or make them with --backend openai (which sends the text out), vllm or transformers"
            )
        say("No --backend or --summaries is named, so nothing is summarized; the model uses its other views")
        return Supply(card, settings)

    @property
    def fields(self) -> list[str]:
        """Those that the model can read in this command."""
        has_summaries = self.settings.backend or self.folder
        return fields_of([v.input for v in self.card.views if has_summaries or not v.input.summarized])

    def fetch(
        self, corpus: Corpus, keep: Location, dry_run: bool
    ) -> tuple[Summaries | None, dict[str, Any] | None]:
        """The summaries, and what making the missing ones took. With no folder named, they go to `keep`."""
        parts = [part for part in self.card.summarized if part.field in corpus.columns]
        if not parts or not self.settings.backend:
            return Summaries.open(self.folder) if parts and self.folder else None, None
        from patray.summarize.pipeline import summarize

        folder = self.folder or keep
        wanted = [
            (part.field, Prompt(part.prompt, self.card.prompts[part.prompt])) for part in parts if part.prompt
        ]
        result = summarize(corpus, folder, self.settings, wanted, dry_run=dry_run)
        say(str(result))
        return None if dry_run else Summaries.open(folder), result.to_dict()


def _by(input: Input, model: str | None) -> Input:
    return Input(parts=tuple(part.replace(model=model) if part.prompt else part for part in input.parts))
