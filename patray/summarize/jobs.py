"""What is asked of a model and what comes back, and the hashes that identify both.

The hashes are part of the stored format: changing one would buy every summary again.
"""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from patray.artifacts import fingerprint
from patray.errors import UsageError
from patray.summarize.prompts import Prompt
from patray.summarize.settings import SummarizeSettings

CHARACTERS_PER_TOKEN = 4
MESSAGE_TOKENS = 11
"""What OpenAI's chat format adds to a system and a user message."""
_TEMPLATE_TOKENS = 96
"""More than the chat template of a local model adds."""
_REASONING_MODEL = re.compile(r"gpt-(5\.[6-9]|[6-9])")


class Request(NamedTuple):
    id: str
    key: bytes
    text: str


class Block(NamedTuple):
    """The requests of one task in the actor pool."""

    name: str
    job: int
    requests: list[Request]


@dataclass
class Reply:
    """A summary, or the reason why there is none."""

    summary: str | None = None
    error: str | None = None
    retry: bool = False
    """The failure says nothing about the text, so the next run tries again."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    truncated: bool = False
    """The backend had to cut the text that it was given."""
    finish_reason: str | None = None
    served_by: str | None = None
    dollars: float = 0.0


def is_blank(text: str | None) -> bool:
    return not text or text.isspace()


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def text_hash(text: str) -> int:
    """What a summary's row remembers of the text that it was made from."""
    return int.from_bytes(digest(text.encode())[:8], "little", signed=True)


def table_name(field: str, prompt: str, model: str) -> str:
    return f"{_slug(field)}.{_slug(prompt)}.{fingerprint(field, prompt, model)[:12]}"


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "x"


@dataclass(frozen=True)
class Job:
    """One field, summarized with one prompt and one model."""

    field: str
    prompt: Prompt
    settings: SummarizeSettings

    def __post_init__(self) -> None:
        if self.room < 16:
            raise UsageError(
                f"the prompt '{self.prompt.name}' leaves no room for text; raise --context-tokens"
            )

    @property
    def model(self) -> str:
        return self.settings.model_name

    @cached_property
    def table(self) -> str:
        return table_name(self.field, self.prompt.name, self.model)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """Everything in a hosted request but the model and the messages."""
        values: dict[str, Any] = {"temperature": 0, "seed": 42, "store": False}
        if not self.settings.is_local:
            if _REASONING_MODEL.match(self.model):
                # Each text is sent once, so a cache would be paid for and never read.
                values |= {"reasoning_effort": "none", "prompt_cache_options": {"mode": "explicit"}}
            values |= self.settings.parameters
        values["max_completion_tokens"] = self.settings.max_output_tokens
        return {name: value for name, value in values.items() if value not in (None, "")}

    @cached_property
    def request(self) -> dict[str, Any]:
        """All that shapes a reply, apart from the text."""
        shaping = {k: v for k, v in self.parameters.items() if k not in ("store", "prompt_cache_options")}
        return {"prompt": self.prompt.text, "model": self.model, "parameters": shaping}

    @cached_property
    def log(self) -> str:
        """Names the folder of replies. A reply's full key is this and the key of its text."""
        return f"{_slug(self.field)}.{fingerprint(self.field, self.request)}"

    @cached_property
    def overhead(self) -> int:
        """Estimated tokens of a request with no text."""
        return MESSAGE_TOKENS + -(-len(self.prompt.text) // CHARACTERS_PER_TOKEN)

    @cached_property
    def room(self) -> int:
        """Estimated tokens left for the text."""
        return self.settings.context_tokens - self.settings.max_output_tokens - self.overhead

    @cached_property
    def counter(self) -> str | None:
        """Whose tokenizer cuts the text; none where characters are counted."""
        return self.model if self.settings.is_local else self.settings.tokenizer

    @cached_property
    def _sure_to_fit(self) -> int:
        return self.room - len(self.prompt.text.encode()) - _TEMPLATE_TOKENS

    def clip(self, text: str) -> str:
        """The start that can be sent. Where a tokenizer makes the cut, this only spares it the rest."""
        return text[: self.room * CHARACTERS_PER_TOKEN * (4 if self.counter else 1)]

    def key(self, clipped: bytes) -> bytes:
        """Equal for two texts exactly when the model would read the same."""
        if self.counter and len(clipped) > self._sure_to_fit:
            return digest(f"{self.counter}\0{self.settings.context_tokens}\0".encode() + clipped)
        return digest(clipped)

    def body(self, text: str) -> dict[str, Any]:
        messages = [{"role": "system", "content": self.prompt.text}, {"role": "user", "content": text}]
        return {"model": self.model, "messages": messages, **self.parameters}

    def estimate(self, text: str) -> int:
        """Input tokens, from the count of characters."""
        return self.overhead + len(text) // CHARACTERS_PER_TOKEN

    def most_tokens(self, text: str) -> int:
        """Input tokens at worst: no token is shorter than a byte."""
        return len(text.encode()) + len(self.prompt.text.encode()) + MESSAGE_TOKENS
