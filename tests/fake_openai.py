"""A loopback stand-in for OpenAI's chat completions, files and batches, with its own record of billing.

    with FakeOpenAI(rpm=3000, latency=(0.5, 1.5)) as server: ...    # in a thread; see server.url
    python -m tests.fake_openai --port 8000 rpm=3000                # prints its URL

A patent chooses its own fault by holding a marker such as `[[refuse]]`. A marker with `once`, as in
`[[500 once]]`, spares the second attempt.
"""

import argparse
import asyncio
import hashlib
import json
import math
import random
import re
import threading
import time
from collections import Counter, deque
from dataclasses import asdict, dataclass, replace

from aiohttp import web

from tests.fake_batches import Batches, error


@dataclass
class Behaviour:
    rpm: int | None = None
    tpm: int | None = None
    daily: int | None = None
    """Requests a day. The request headers then describe this allowance."""
    enforce: str = "second"
    """`second`: a sixtieth of each limit in any one second. `bucket`: the same, refilled steadily."""
    adds_cap: bool = False
    headers: bool = True
    retry_after: float | None = None
    latency: tuple[float, float] = (0.0, 0.0)
    key: str | None = None
    models: tuple[str, ...] | None = None
    context: int = 1_000_000
    quota: int | None = None
    """Replies until the credit is spent."""
    price: tuple[float, float] = (0.10, 0.50)
    usage: bool = True
    tagged: bool = False
    """End each summary with a hash of its request, so that a misfiled one shows."""
    queue_tokens: int = 10**12
    batch_seconds: float = 0.0
    expiring_batches: int = 0
    """How many batches expire half done."""


def tag(prompt, text):
    return hashlib.sha256(f"{prompt}\0{text}".encode()).hexdigest()[:16]


def count_tokens(text):
    """A token for four ASCII characters, and one for each byte of any other."""
    plain = len(text.encode("ascii", "ignore"))
    return math.ceil(plain / 4) + len(text.encode()) - plain


class Meter:
    """One limit. Refused requests are charged too."""

    def __init__(self):
        self.second, self.in_second = deque(), 0
        self.used = self.at = 0.0

    def charge(self, amount, limit, period, enforce, now):
        self.used, self.at = max(self.used - (now - self.at) * limit / period, 0) + amount, now
        while self.second and self.second[0][0] <= now - 1:
            self.in_second -= self.second.popleft()[1]
        self.second.append((now, amount))
        self.in_second += amount
        if period > 60:
            return self.used <= limit
        level = self.in_second if enforce == "second" else self.used
        return level <= limit / 60 or level == amount

    def headers(self, kind, limit, period):
        used = min(self.used, limit)
        minutes, seconds = divmod(used * period / limit, 60)
        reset = f"{minutes:.0f}m{seconds:.3f}s" if minutes else f"{math.ceil(seconds * 1000)}ms"
        figures = {"limit": limit, "remaining": int(limit - used), "reset": reset}
        return {f"x-ratelimit-{name}-{kind}": str(value) for name, value in figures.items()}


class FakeOpenAI:
    def __init__(self, port=0, **behaviour):
        self.behaviour = Behaviour(**behaviour)
        self.port, self.url = port, ""
        self.billed = []
        """For each billed request: its `time`, `tag`, `charge` against the token limit, and `dollars`."""
        self.refused = []
        self.requests = deque(maxlen=2000)
        """The latest, each with its `time`, `path`, `headers` and `body`."""
        self.batches = Batches(self)
        self._meters = {"requests": Meter(), "tokens": Meter(), "daily": Meter()}
        self._attempts = Counter()
        self._random = random.Random(0)

    def configure(self, **changes):
        self.behaviour = replace(self.behaviour, **changes)

    @property
    def dollars(self):
        return sum(entry["dollars"] for entry in self.billed)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(self._app(), access_log=None, shutdown_timeout=0.05)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _app(self):
        @web.middleware
        async def authenticate(request, handler):
            given = request.headers.get("api-key") or request.headers.get("Authorization", "")[7:]
            if self.behaviour.key not in (None, given) and not request.path.startswith("/_"):
                return _respond(*error(401, "invalid_api_key", f"Incorrect API key provided: {given}"))
            return await handler(request)

        async def record(_):
            return web.json_response({"billed": self.billed, "refused": self.refused})

        async def configure(request):
            self.configure(**await request.json())
            return web.json_response(asdict(self.behaviour))

        app = web.Application(middlewares=[authenticate], client_max_size=1 << 28)
        app.add_routes([web.get("/_record", record), web.post("/_configure", configure)])
        app.router.add_post("/openai/deployments/{deployment}/chat/completions", self._chat)
        for prefix in ("/v1", "/openai/v1", "/openai"):
            app.router.add_post(f"{prefix}/chat/completions", self._chat)
            app.add_routes(self.batches.routes(prefix))
        return app

    async def _chat(self, request):
        body, rules = await request.json(), self.behaviour
        for message in body["messages"]:
            if isinstance(message["content"], list):
                message["content"] = "".join(part["text"] for part in message["content"])
        self.requests.append(
            {"time": time.time(), "path": request.path_qs, "headers": request.headers, "body": body}
        )
        estimate = sum(len(message["content"]) for message in body["messages"]) // 4
        cap = body.get("max_completion_tokens") or body.get("max_tokens") or 0
        charge = estimate + cap if rules.adds_cap else max(estimate, cap)
        headers, refusal = self.meter(charge, time.monotonic())
        if refusal:
            self.refused.append(time.time())
            return _respond(*refusal, headers)
        fault = self.fault(body)
        status, reply = self.complete(body, fault, charge)
        if status == 429 and rules.retry_after:
            headers["Retry-After"] = f"{rules.retry_after:g}"
        if status == 200:
            await asyncio.sleep(3600 if fault == "stall" else self._random.uniform(*rules.latency))
        if fault == "drop" and request.transport:
            request.transport.abort()
        return web.Response(text="<html>") if fault == "garbage" else _respond(status, reply, headers)

    def meter(self, charge, now):
        """The rate-limit headers for a request, and its refusal if it is over a limit."""
        rules, headers, refusal = self.behaviour, {}, None
        limits = [
            ("requests", rules.rpm, 1, 60),
            ("daily", rules.daily, 1, 86400),
            ("tokens", rules.tpm, charge, 60),
        ]
        if rules.tpm and charge > rules.tpm:
            message = f"Request too large on tokens per min (TPM): Limit {rules.tpm}, Requested {charge}."
            refusal, limits = error(429, "rate_limit_exceeded", message, "tokens"), limits[:2]
        for name, limit, amount, period in limits:
            if limit:
                meter, kind = self._meters[name], name.replace("daily", "requests")
                if not meter.charge(amount, limit, period, rules.enforce, now) and not refusal:
                    unit = "day (RPD)" if period > 60 else f"min ({kind[0].upper()}PM)"
                    figures = (
                        f" on {kind} per {unit}: Limit {limit}, Requested {amount}." if rules.headers else ""
                    )
                    refusal = error(429, "rate_limit_exceeded", f"Rate limit reached{figures}", kind)
                if rules.headers:
                    headers |= meter.headers(kind, limit, period)
        if refusal and rules.retry_after:
            headers["Retry-After"] = f"{rules.retry_after:g}"
        return headers, refusal

    def fault(self, body):
        text = body["messages"][-1]["content"]
        if marker := re.search(r"\[\[(\w+)( once)?\]\]", text):
            self._attempts[text] += 1
            return None if marker[2] and self._attempts[text] > 1 else marker[1]
        return None

    def complete(self, body, fault, charge=0, discount=1.0):
        """A status and a body. A reply is billed here, whether or not it is ever delivered."""
        rules = self.behaviour
        prompt, text = body["messages"][0]["content"], body["messages"][-1]["content"]
        tokens, cap = 11 + count_tokens(prompt) + count_tokens(text), body.get("max_completion_tokens", 256)
        if rules.models and body["model"] not in rules.models:
            return error(404, "model_not_found", f"The model `{body['model']}` does not exist.")
        if rules.quota is not None and len(self.billed) >= rules.quota:
            return error(429, "credit_balance_exhausted", "You have no credits left.", "insufficient_quota")
        if tokens + cap > rules.context:
            sizes = f"{rules.context} tokens. However, you requested {tokens + cap} tokens."
            return error(400, "context_length_exceeded", f"This model's maximum context length is {sizes}")
        if fault in _ERRORS:
            return error(*_ERRORS[fault])
        summary = " ".join(text[:2000].split()[:60])[:600] + (f" {tag(prompt, text)}" if rules.tagged else "")
        finish = {"filter": "content_filter", "long": "length", "thinking": "length"}.get(fault, "stop")
        if count_tokens(summary) > cap:
            summary, finish = summary[:cap], "length"
        written = cap if finish == "length" else count_tokens(summary)
        dollars = (tokens * rules.price[0] + written * rules.price[1]) / 1e6 * discount
        self.billed.append(
            {"time": time.time(), "tag": tag(prompt, text), "charge": charge, "dollars": dollars}
        )
        content = None if fault in ("refuse", "filter") else "" if fault in ("empty", "thinking") else summary
        message = {
            "role": "assistant",
            "content": content,
            "refusal": "I cannot." if fault == "refuse" else None,
        }
        usage = {"prompt_tokens": tokens, "completion_tokens": written, "total_tokens": tokens + written}
        return 200, {
            "id": f"chatcmpl-{len(self.billed)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            **({"usage": usage} if rules.usage else {}),
        }


_ERRORS = {
    "500": (500, None, "The server had an error.", "server_error"),
    "503": (503, "server_is_overloaded", "The model is busy.", "server_error"),
    "429": (429, "rate_limit_exceeded", "Rate limit reached.", "requests"),
    "slow_down": (429, "slow_down", "Traffic grew too fast.", "rate_limit_error"),
    "blocked": (400, "content_filter", "The prompt was filtered."),
    "invalid": (400, None, "The text could not be parsed."),
    "unsupported": (400, "unsupported_value", "'temperature' does not support 0."),
}


def _respond(status, body, headers=None):
    return web.json_response(body, status=status, headers=headers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("behaviour", nargs="*", metavar="NAME=JSON")
    arguments = parser.parse_args()
    behaviour = {
        name: json.loads(value) for name, value in (word.split("=", 1) for word in arguments.behaviour)
    }
    with FakeOpenAI(arguments.port, **behaviour) as server:
        print(server.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
