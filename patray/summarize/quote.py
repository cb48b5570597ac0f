"""What the missing summaries will cost, before anything is sent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from patray.summarize.pacing import RAMP_FLOOR, RAMP_GROWTH, RAMP_PERIOD_S
from patray.summarize.plan import Plan
from patray.summarize.service import PRICES_DATED, Price, Service
from patray.summarize.settings import SummarizeSettings

_SUMMARY_TOKENS = 140
"""About 100 words."""
_LOWEST_TIER = (5_000, 2_000_000)


@dataclass(frozen=True)
class Quote:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    hours: float | None = 0.0
    """None for a local model, whose speed is not known until it runs."""
    basis: str = ""

    def __str__(self) -> str:
        tokens = f"about {self.input_tokens:,} tokens in and {self.output_tokens:,} out"
        size = f"{self.requests:,} requests, {tokens}"
        if self.hours is None or not self.requests:
            return size
        time = f"{self.hours:,.1f} hours" if self.hours >= 1 else f"{math.ceil(self.hours * 60)} min"
        return f"{size}: {money(self.dollars)} and {time} ({self.basis})"


def money(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${dollars:.4f}"


def make_quote(plans: Sequence[Plan], settings: SummarizeSettings) -> Quote:
    requests = sum(plan.requests for plan in plans)
    if not requests:
        return Quote()
    tokens_in = sum(plan.input_tokens for plan in plans)
    tokens_out = requests * min(_SUMMARY_TOKENS, settings.max_output_tokens)
    if settings.is_local:
        return Quote(requests, tokens_in, tokens_out, 0.0, None, "a local model")
    service = Service.of(settings)
    price = service.price(settings)
    if settings.backend == "openai-batch":
        hours = 24.0 * math.ceil(tokens_in / settings.queue_tokens)
        pace = f"at most; a queue of {settings.queue_tokens:,} tokens"
    else:
        rpm, tpm = settings.rpm, settings.tpm
        pace = "the limits given"
        if not rpm and not tpm:
            rpm, tpm = _LOWEST_TIER
            pace = f"assuming {rpm:,} requests and {tpm:,} tokens a minute"
        charged = max(tokens_in, requests * settings.max_output_tokens)
        minutes = max(requests / (rpm or math.inf), charged / (tpm or math.inf))
        hours = (_ramped(minutes, tokens_in) if service.is_openai else minutes) / 60
    basis = f"{pace}; {_describe(price)}"
    return Quote(requests, tokens_in, tokens_out, price.total(tokens_in, tokens_out), hours, basis)


def _ramped(minutes: float, tokens: int) -> float:
    """How long work of `minutes` at full speed takes when the speed must be reached gradually."""
    full, growth = tokens / minutes, math.log(RAMP_GROWTH) / (RAMP_PERIOD_S / 60)
    if full <= RAMP_FLOOR:
        return minutes
    climbing = min(tokens, (full - RAMP_FLOOR) / growth)
    return math.log1p(climbing * growth / RAMP_FLOOR) / growth + (tokens - climbing) / full


def _describe(price: Price) -> str:
    rates = f"price {price.input:g},{price.output:g}"
    return f"{rates} as of {PRICES_DATED}" if price.listed else rates
