"""Any service that speaks OpenAI's chat completions API. This is the only layer that retries."""

import asyncio
import json
import random
import time
from typing import Any

import aiohttp
import httpx2
import openai

from patray.errors import PatrayError
from patray.summarize.allowance import retry_after
from patray.summarize.backends.responses import SHORTEST_TEXT, Problem, read_completion, read_error
from patray.summarize.backends.tokens import Cutter
from patray.summarize.gate import Gate, Halted
from patray.summarize.jobs import MESSAGE_TOKENS, Job, Reply
from patray.summarize.limiter import Kind, Outcome, Want
from patray.summarize.service import Credentials, Service
from patray.summarize.settings import SummarizeSettings

_PATIENCE = 10
"""Errors that a row may meet. A timeout counts for more, as it may be billed, and a refusal for less."""
_BACKOFF_S, _LONGEST_BACKOFF_S = 0.25, 8.0
_HEADERS = ("x-ratelimit", "retry-after")
_GATEWAY_FAILURES = (502, 504, 524)
"""The model may have answered behind the gateway, and been billed."""


class OpenAIBackend:
    def __init__(self, settings: SummarizeSettings, gate: Gate, credentials: Credentials) -> None:
        self._settings, self._gate, self._credentials = settings, gate, credentials
        self._service = Service.of(settings)
        self._price = self._service.price(settings)
        self._http = self._service.connections()
        self._client = self._service.client(credentials, self._http)
        self._envelope: tuple[httpx2.URL, httpx2.Headers] | None = None
        self._proven = False
        self._cutter = Cutter(settings.tokenizer) if settings.tokenizer else None

    async def summarize(self, job: Job, text: str) -> Reply:
        sent = await asyncio.to_thread(self._cutter.for_service, job, text) if self._cutter else text
        strikes, attempt = 0.0, 0
        while True:
            worst = self._price.cost(job.most_tokens(sent), self._settings.max_output_tokens)
            # The rate limit counts characters alone, and not the chat format around them.
            permit = await self._gate.permit(Want(job.table, job.estimate(sent) - MESSAGE_TOKENS, worst))
            if permit is None:
                return Problem("too large", f"about {job.estimate(sent):,} tokens").failure()
            timeout = (self._settings.timeout or self._gate.timeout) * min(1 + strikes / 3, 4)
            outcome = Outcome(permit, "unsent", dollars=None)
            try:
                result, outcome = await self._send(job, sent, permit, worst, timeout)
            except PatrayError:
                outcome = Outcome(permit, "unsent")
                raise
            finally:
                self._gate.settle(outcome._replace(attempt=attempt))
            if isinstance(result, Reply):
                result.truncated = len(sent) < len(text)
                return result
            if result.kind == "too long" and len(sent) > SHORTEST_TEXT:
                sent = sent[: max(result.shorter(len(sent)), SHORTEST_TEXT)]
                continue
            strikes += 0.2 if result.kind == "throttled" else 2.5 if outcome.seconds >= timeout else 1
            if result.is_final or strikes >= _PATIENCE:
                return result.failure()
            await self._wait(outcome.wait or min(_BACKOFF_S * 2**attempt, _LONGEST_BACKOFF_S))
            attempt += 1

    async def close(self) -> None:
        await self._client.close()

    async def _send(
        self, job: Job, text: str, permit: int, worst: float, timeout: float
    ) -> tuple[Reply | Problem, Outcome]:
        started = time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                response = await self._post(job.body(text))
        except TimeoutError:
            message = f"no reply in {timeout:.0f} s"
            return Problem("error", message), Outcome(permit, "overloaded", None, timeout, message=message)
        except (openai.APIConnectionError, httpx2.RequestError, aiohttp.ClientError) as error:
            cause = _connection_failure(error)
            message = f"cannot reach {self._service.url} ({cause})" if cause else "the connection was dropped"
            kind: Kind = "unreachable" if cause else "error"
            return Problem("error", message), Outcome(permit, kind, 0.0 if cause else None, message=message)
        seconds, status, body = time.monotonic() - started, response.status_code, _body(response)
        headers = {name: value for name, value in response.headers.multi_items() if name.startswith(_HEADERS)}
        if status == 200:
            if reply := read_completion(body, self._price, worst):
                self._proven = True
                return reply, Outcome(permit, "answered", reply.dollars, seconds, headers)
            problem = Problem("error", "the reply is no chat completion")
        else:
            problem = read_error(status, body, job.model, self._credentials, self._proven)
        dollars = None if status == 200 or status in _GATEWAY_FAILURES else 0.0
        match problem.kind:
            case "too long" | "too large" | "filtered" | "rejected":
                return problem, Outcome(permit, "unsent", dollars, seconds, headers)
            case other:
                wait = retry_after(headers)
                return problem, Outcome(permit, other, dollars, seconds, headers, problem.message, wait)

    async def _post(self, body: dict[str, Any]) -> httpx2.Response:
        """The SDK addresses and signs the first request, and the rest reuse its URL and headers.

        They never change within a run, and working them out again would take half of a worker's time.
        """
        if self._envelope:
            url, headers = self._envelope
            return await self._http.send(httpx2.Request("POST", url, headers=headers, json=body))
        try:
            response = await self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            return error.response
        headers = response.request.headers.copy()
        del headers["content-length"]
        self._envelope = response.request.url, headers
        return response

    async def _wait(self, seconds: float) -> None:
        """With jitter, so that requests that failed together do not return together."""
        try:
            await asyncio.wait_for(self._gate.halted.wait(), seconds + min(seconds, 4) * random.random() / 4)
        except TimeoutError:
            return
        raise Halted


def _body(response: httpx2.Response) -> Any:
    try:
        return json.loads(response.content)
    except ValueError:
        return response.text


def _connection_failure(error: BaseException | None) -> str | None:
    """Why no connection could be made, in which case nothing was sent. The SDK's own types do not tell."""
    while error is not None:
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return "timed out"
        if isinstance(error, aiohttp.ClientConnectorError):
            return error.os_error.strerror or type(error).__name__
        error = error.__cause__
    return None
