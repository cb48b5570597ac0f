"""Sorting the responses of the chat completions API, whether they came directly or in a batch."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from patray.errors import PatrayError, Stopped
from patray.summarize.jobs import Reply
from patray.summarize.service import Credentials, Price

TOO_LARGE = "too large for the token limit"
SHORTEST_TEXT = 64

_NO_MONEY = re.compile(r"insufficient_quota|billing_|credit_balance|(spend|usage)_limit_exceeded")
_TOO_LONG = re.compile(
    r"context_length_exceeded|string_above_max_length|maximum (context|model) length|context size"
)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt")
_LENGTHS = re.compile(r"length is (\d+) tokens.*?(\d+) (?:input )?tokens", re.DOTALL)


@dataclass(frozen=True)
class Problem:
    """A response that holds no summary and does not stop the run."""

    kind: Literal[
        "throttled", "slow down", "error", "overloaded", "too long", "too large", "filtered", "rejected"
    ]
    message: str

    @property
    def is_final(self) -> bool:
        """Whether sending the same again would be pointless."""
        return self.kind in ("too long", "too large", "filtered", "rejected")

    def failure(self) -> Reply:
        """The row's reply, when it is not to be tried again in this run."""
        if self.kind == "too large":
            return Reply(error=f"{TOO_LARGE}: {self.message}", retry=True)
        if self.kind in ("filtered", "too long", "rejected"):
            return Reply(error=f"{self.kind}: {self.message}")
        return Reply(error=f"service error: {self.message}", retry=True)

    def shorter(self, characters: int) -> int:
        """How much of a text that was too long to try next."""
        match = _LENGTHS.search(self.message)
        fits = 0.9 * int(match[1]) / max(int(match[2]), 1) if match else 0.5
        return int(characters * min(fits, 0.8))


def read_error(status: int, body: Any, model: str, credentials: Credentials, proven: bool = False) -> Problem:
    """Raises if no request can succeed until the user acts. `proven` says that others like it did."""
    error = body.get("error", body) if isinstance(body, dict) else body
    error = error if isinstance(error, dict) else {"message": error}
    message = credentials.scrub(str(error.get("message") or error.get("detail") or f"HTTP {status}"))
    codes = f"{error.get('code')} {error.get('type')}"
    if status == 402 or _NO_MONEY.search(codes):
        cause = error.get("code") or error.get("type") or status
        raise Stopped(f"the account's quota or credit is spent ({cause}): {message}")
    if status == 429:
        if message.startswith("Request too large"):
            return Problem("too large", message)
        return Problem("slow down" if "slow_down" in codes else "throttled", message)
    if status >= 500 or status in (408, 409):
        return Problem("overloaded" if "overloaded" in codes else "error", f"HTTP {status}, {message}")
    if status == 401:
        # OpenAI's message quotes both ends of the key.
        problem = "refused the API key in" if credentials.secret else "wants an API key; set"
        raise PatrayError(f"the service {problem} {credentials.variable} (HTTP 401)")
    if status == 413 or _TOO_LONG.search(f"{codes} {message}"):
        return Problem("too long", message)
    if _FILTERED.search(codes):
        return Problem("filtered", message)
    if status == 404:
        raise PatrayError(f"unknown model '{model}', or a wrong --base-url (HTTP 404): {message}")
    if status == 403:
        raise PatrayError(f"the API key has no permission to use '{model}' (HTTP 403): {message}")
    if proven and status in (400, 422) and str(error.get("param") or "messages").startswith("messages"):
        return Problem("rejected", message)
    hint = f"; --param {error['param']}=VALUE changes it" if error.get("param") else ""
    raise PatrayError(f"the service rejects the request (HTTP {status}): {message}{hint}")


def read_completion(body: Any, price: Price, worst: float) -> Reply | None:
    """None if it is no completion at all. Without a report of usage, it is taken to have cost `worst`."""
    try:
        choice = (body["choices"] or [{}])[0]
        message, usage = choice.get("message") or {}, body.get("usage") or {}
        reply = Reply(
            finish_reason=choice.get("finish_reason"), served_by=_text(body.get("model")), dollars=worst
        )
        if usage.get("prompt_tokens") is not None and usage.get("completion_tokens") is not None:
            reply.input_tokens, reply.output_tokens = (
                int(usage["prompt_tokens"]),
                int(usage["completion_tokens"]),
            )
            written = (usage.get("prompt_tokens_details") or {}).get("cache_write_tokens") or 0
            reply.dollars = price.cost(reply.input_tokens + 0.25 * written, reply.output_tokens)
        content, refusal = _text(message.get("content")), _text(message.get("refusal"))
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    if refusal:
        reply.error = f"refused: {refusal[:300]}"
    elif reply.finish_reason == "content_filter":
        reply.error = "filtered"
    elif not content:
        used_up = ": the output cap was used up, perhaps on reasoning"
        reply.error = "empty reply" + (used_up if reply.finish_reason == "length" else "")
    else:
        reply.summary = content
    return reply


def _text(value: Any) -> str:
    # JSON can carry half of a surrogate pair, which Parquet cannot.
    return (value or "").encode(errors="replace").decode().strip()
