"""A local model through Hugging Face Transformers: slower than vLLM, but it runs anywhere."""

import asyncio
import threading
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM, GenerationConfig

from patray.hub import model_folder
from patray.summarize.backends.tokens import Chat, local_reply
from patray.summarize.jobs import Job, Reply
from patray.summarize.settings import SummarizeSettings

_BATCH_ROWS, _BATCH_TOKENS = 32, 16_384


@dataclass
class _Waiting:
    tokens: list[int]
    truncated: bool
    reply: asyncio.Future[Reply]


class TransformersBackend:
    def __init__(self, settings: SummarizeSettings) -> None:
        self._chat = Chat(settings.model_name, settings.context_tokens)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        folder, dtype = model_folder(settings.model_name), "auto" if device == "cuda" else torch.float32
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device).eval()
        ends = self._model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._chat.tokenizer.eos_token_id} - {
            None
        }
        self._pad, self._cap = min(self._ends), settings.max_output_tokens
        # A model's own configuration may sample or penalise repeats; temperature 0 means neither.
        self._model.generation_config = GenerationConfig(
            do_sample=False, max_new_tokens=self._cap, eos_token_id=sorted(self._ends), pad_token_id=self._pad
        )
        self._queue: list[_Waiting] = []
        self._engine: asyncio.Task[None] | None = None
        self._closed = threading.Event()

    async def summarize(self, job: Job, text: str) -> Reply:
        waiting = _Waiting(*self._chat.tokens(job, text), asyncio.get_running_loop().create_future())
        self._queue.append(waiting)
        if self._engine is None or self._engine.done():
            self._engine = asyncio.create_task(self._drain())
        return await waiting.reply

    async def close(self) -> None:
        self._closed.set()
        if self._engine:
            await self._engine

    async def _drain(self) -> None:
        while batch := self._next_batch():
            try:
                await asyncio.to_thread(self._generate, batch, asyncio.get_running_loop())
            except Exception as error:
                for waiting in batch:
                    if not waiting.reply.done():
                        waiting.reply.set_exception(error)

    def _next_batch(self) -> list[_Waiting]:
        """The oldest request, with those nearest to it in length, so that little is padding."""
        queue = [waiting for waiting in self._queue if not waiting.reply.done()]
        oldest = len(queue[0].tokens) if queue else 0
        batch: list[_Waiting] = []
        for waiting in sorted(queue, key=lambda waiting: abs(len(waiting.tokens) - oldest))[:_BATCH_ROWS]:
            width = max(len(member.tokens) for member in [*batch, waiting]) + self._cap
            if batch and width * (len(batch) + 1) > _BATCH_TOKENS:
                break
            batch.append(waiting)
        self._queue = [waiting for waiting in queue if all(waiting is not member for member in batch)]
        return batch

    def _generate(self, batch: list[_Waiting], loop: asyncio.AbstractEventLoop) -> None:
        width = max(len(waiting.tokens) for waiting in batch)
        tokens = torch.tensor([[self._pad] * (width - len(w.tokens)) + w.tokens for w in batch])
        mask = torch.tensor([[0] * (width - len(w.tokens)) + [1] * len(w.tokens) for w in batch])
        running = set(range(len(batch)))

        def deliver(sequences: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            """After each step, hand over the replies that ended: they must not wait for the longest."""
            for row, last in enumerate(sequences[:, -1].tolist()):
                ended = last in self._ends
                if row in running and (ended or sequences.shape[1] - width >= self._cap):
                    running.remove(row)
                    new, waiting = sequences[row, width:].tolist(), batch[row]
                    text = self._chat.tokenizer.decode(new, skip_special_tokens=True)
                    reason = "stop" if ended else "length"
                    reply = local_reply(text, len(waiting.tokens), len(new), waiting.truncated, reason)
                    loop.call_soon_threadsafe(_resolve, waiting.reply, reply)
            return torch.full((len(batch),), self._closed.is_set(), device=sequences.device)

        with torch.inference_mode():
            device = self._model.device
            self._model.generate(
                tokens.to(device), attention_mask=mask.to(device), stopping_criteria=[deliver]
            )


def _resolve(future: asyncio.Future[Reply], reply: Reply) -> None:
    if not future.done():
        future.set_result(reply)
