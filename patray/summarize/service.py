"""The hosted service: where it is, what it charges, and the key that opens it."""

import ipaddress
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from patray.errors import UsageError
from patray.summarize.settings import SummarizeSettings, checked_url

if TYPE_CHECKING:
    import httpx2
    from openai import AsyncOpenAI

PRICES_DATED = "2026-12-29"
PRICES = {"gpt-6-luna": (0.10, 0.50), "gpt-5.6-luna": (0.20, 1.20), "gpt-6.1-terra": (1.00, 5.00)}
"""OpenAI's US dollars per million input and output tokens."""
SHUT_DOWN = {"gpt-3.5-turbo-0125": "2026-10-23"}
MAX_CONNECTIONS = 768
"""For one worker. It stays under the usual limit of 1,024 open files."""

_LONG_CONTEXT = 272_000


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens."""

    input: float = 0.0
    output: float = 0.0
    listed: bool = False
    """From OpenAI's list, where a very long request costs more."""

    def cost(self, input_tokens: float, output_tokens: float) -> float:
        """Dollars for one request."""
        if self.listed and input_tokens > _LONG_CONTEXT:
            return self.total(2 * input_tokens, 1.5 * output_tokens)
        return self.total(input_tokens, output_tokens)

    def total(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class Credentials:
    """Travels to workers only as the argument or result of a method call, which Ray does not record."""

    variable: str = "OPENAI_API_KEY"
    secret: str = field(default="", repr=False)
    organization: str | None = None
    project: str | None = None

    def scrub(self, text: str) -> str:
        """One line, without the key: some servers repeat it in their errors."""
        # A placeholder such as "x", for a server that checks no key, would match ordinary words.
        hidden = text.replace(self.secret, "[key]") if len(self.secret) > 5 else text
        return " ".join(hidden.split())[:400]


@dataclass(frozen=True)
class Service:
    url: str
    api_version: str | None = None

    @classmethod
    def of(cls, settings: SummarizeSettings) -> Self:
        # Whoever pointed the SDK at a private server must not find their text sent to OpenAI.
        try:
            url = settings.base_url or checked_url(
                os.getenv("OPENAI_BASE_URL") or "https://api.openai.com/v1"
            )
        except ValueError as error:
            raise UsageError(f"OPENAI_BASE_URL: {error}") from None
        service = cls(url, settings.api_version)
        if service.api_version and service.is_openai:
            raise UsageError("--api-version is for Azure OpenAI; give your endpoint with --base-url")
        if not service.is_azure:
            return service
        endpoint = url.partition("/openai/")[0].removesuffix("/openai")
        return cls(endpoint if service.api_version else f"{endpoint}/openai/v1", service.api_version)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_openai(self) -> bool:
        return f".{self.host}".endswith(".api.openai.com")

    @property
    def is_azure(self) -> bool:
        return bool(self.api_version) or self.host.endswith((".azure.com", ".azure.us", ".azure.cn"))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def price(self, settings: SummarizeSettings) -> Price:
        """What this backend pays. `--price` is the ordinary price, which the Batch API halves."""
        factor = 0.5 if settings.backend == "openai-batch" else 1.0
        if settings.price is not None:
            return Price(settings.price[0] * factor, settings.price[1] * factor)
        if listed := PRICES.get(settings.model_name):
            if self.is_openai and self.host != "api.openai.com":
                factor *= 1.1  # Regional processing
            return Price(listed[0] * factor, listed[1] * factor, listed=True)
        if self.is_loopback:
            return Price()
        if self.is_openai and (date := SHUT_DOWN.get(settings.model_name)):
            raise UsageError(f"OpenAI shut {settings.model_name} down on {date}; choose another --model")
        raise UsageError(
            f"no price is known for the model '{settings.model_name}'; check the name, or give "
            "--price IN,OUT in dollars per million tokens (0,0 if it is free)"
        )

    def credentials(self) -> Credentials:
        names = ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"] if self.is_azure else ["OPENAI_API_KEY"]
        name = next((name for name in names if os.getenv(name, "").strip()), names[0])
        secret = os.getenv(name, "").strip()
        if not secret and not self.is_loopback:
            raise UsageError(f"no API key for {self.host}; set {name}")
        if not (secret.isascii() and secret.isprintable()):
            raise UsageError(f"{name} holds characters that no API key has; copy the key again")
        return Credentials(name, secret, os.getenv("OPENAI_ORG_ID"), os.getenv("OPENAI_PROJECT_ID"))

    def connections(self) -> "httpx2.AsyncClient":
        import httpx2
        import openai

        return openai.DefaultAioHttpClient(
            limits=httpx2.Limits(max_connections=MAX_CONNECTIONS, keepalive_expiry=4),
            trust_env=not self.is_loopback,  # A proxy would take the text off this machine,
            follow_redirects=False,  # and a redirect to a host that the user never named.
        )

    def client(self, credentials: Credentials, http: "httpx2.AsyncClient") -> "AsyncOpenAI":
        """The official client, with no retries of its own: the limiter must see every request."""
        import openai

        options: dict[str, Any] = {"http_client": http, "max_retries": 0}
        secret = credentials.secret or "none"
        if self.api_version:
            options["azure_ad_token" if credentials.variable.endswith("TOKEN") else "api_key"] = secret
            return openai.AsyncAzureOpenAI(azure_endpoint=self.url, api_version=self.api_version, **options)
        options |= {"organization": credentials.organization, "project": credentials.project}
        return openai.AsyncOpenAI(base_url=self.url, api_key=secret, **options)
