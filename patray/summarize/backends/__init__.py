"""The models that summarize one text at a time. Each module is imported only when it is chosen."""

from importlib import import_module
from typing import TYPE_CHECKING, Protocol

from patray.summarize.jobs import Job, Reply
from patray.summarize.service import Credentials
from patray.summarize.settings import SummarizeSettings

if TYPE_CHECKING:
    from patray.summarize.gate import Gate

_BACKENDS = {"openai": "OpenAIBackend", "transformers": "TransformersBackend", "vllm": "VllmBackend"}


class Summarizer(Protocol):
    async def summarize(self, job: Job, text: str) -> Reply:
        """Called for many texts at once. Raising an error stops the whole run."""

    async def close(self) -> None: ...


def load_backend(settings: SummarizeSettings, gate: "Gate", credentials: Credentials) -> Summarizer:
    name = str(settings.backend)
    backend = getattr(import_module(f"{__name__}.{name}"), _BACKENDS[name])
    return backend(settings) if settings.is_local else backend(settings, gate, credentials)
