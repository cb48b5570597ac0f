"""Which model summarizes, how fast, and for how much. The API key is never a setting."""

from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from patray.settings import Settings

Backend = Literal["openai", "openai-batch", "vllm", "transformers"]

HOSTED_MODEL = "gpt-6-luna"
# Apache-licensed and ungated, answers without a thinking phase, and fits a 24 GB card with long inputs.
LOCAL_MODEL = "Qwen/Qwen3-4B-Instruct-2507"
DEFAULT_BUDGET = 10.0

# Each of these would change what a request can cost, or the shape of its reply.
_RESERVED = {"model", "messages", "n", "stream", "max_tokens", "max_completion_tokens", "service_tier"}


class SummarizeSettings(Settings):
    """Also the `[summarize]` table of a recipe."""

    backend: Backend | None = None
    """With none, stored summaries are used and nothing is made."""
    model: str | None = Field(default=None, min_length=1)
    base_url: str | None = None
    api_version: str | None = None
    """Selects Azure OpenAI's dated API."""
    rpm: int | None = Field(default=None, gt=0)
    tpm: int | None = Field(default=None, gt=0)
    workers: int | None = Field(default=None, gt=0, le=1024)
    budget: float | None = Field(default=None, ge=0)
    """US dollars for one command."""
    price: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    """US dollars per million input and output tokens."""
    max_output_tokens: int = Field(default=256, gt=0)
    context_tokens: int = Field(default=16_385, gt=0)
    """The prompt, the start of the text and the reply together. The default is the paper's window."""
    tokenizer: str | None = None
    """Counts tokens for a hosted model. With none, four characters are a token."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """Added to each hosted request. An empty value leaves one of patray's own out."""
    retry_failed: bool = False
    timeout: float | None = Field(default=None, gt=0, le=600)
    """Seconds to wait for a reply. With none, it follows from how long replies take."""
    queue_tokens: int = Field(default=20_000_000, gt=0)
    """Input tokens that may wait in the Batch API at once. The default is the lowest tier's."""
    tensor_parallel: int = Field(default=1, gt=0)
    engine: dict[str, Any] = Field(default_factory=dict)
    """Further arguments of vLLM's engine."""

    @property
    def is_local(self) -> bool:
        return self.backend in ("vllm", "transformers")

    @property
    def model_name(self) -> str:
        return self.model or (LOCAL_MODEL if self.is_local else HOSTED_MODEL)

    @property
    def spending_cap(self) -> float:
        return DEFAULT_BUDGET if self.budget is None else self.budget

    @field_validator("price", mode="before")
    @classmethod
    def _split_price(cls, value: Any) -> Any:
        parts = [part.strip(" $") for part in value.split(",")] if isinstance(value, str) else value
        if not isinstance(parts, list | tuple) or len(parts) != 2:
            raise ValueError("give dollars per million input and output tokens, such as 0.10,0.50")
        return parts

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, value: str | None) -> str | None:
        return value if value is None else checked_url(value)

    @field_validator("parameters")
    @classmethod
    def _check_parameters(cls, value: dict[str, Any]) -> dict[str, Any]:
        if reserved := sorted(_RESERVED & value.keys()):
            raise ValueError(f"patray sets {', '.join(reserved)} itself")
        return value

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.context_tokens <= self.max_output_tokens:
            raise ValueError("context_tokens must exceed max_output_tokens, since it holds the reply too")
        return self


class QualitySettings(Settings):
    """How summaries are compared with abstracts."""

    bertscore_model: str | None = "FacebookAI/roberta-large"
    """None or "" leaves BERTScore out."""
    bertscore_layer: int = Field(default=17, ge=0)
    sample: int | None = Field(default=1000, ge=0)
    """How many patents to score, chosen by a hash of the id. None or 0 scores all."""


def checked_url(text: str) -> str:
    """A base URL that is safe to store and show. Errors do not repeat it, as it may hold a secret."""
    url = urlsplit(text.strip())
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("give a URL such as http://localhost:8000/v1")
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("leave out credentials and the query; use OPENAI_API_KEY and --api-version")
    return url.geturl().rstrip("/").removesuffix("/chat/completions")
