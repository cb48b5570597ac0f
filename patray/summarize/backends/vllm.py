"""A local model in vLLM's asynchronous engine, which takes new texts as soon as others finish."""

import asyncio
import os
import uuid

from patray.hub import model_folder
from patray.summarize.backends.tokens import Chat, local_reply
from patray.summarize.jobs import Job, Reply
from patray.summarize.settings import SummarizeSettings


class VllmBackend:
    def __init__(self, settings: SummarizeSettings) -> None:
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        from vllm import AsyncEngineArgs, AsyncLLMEngine, SamplingParams
        from vllm.sampling_params import RequestOutputKind

        context = min(settings.context_tokens, settings.engine.get("max_model_len", settings.context_tokens))
        self._chat = Chat(settings.model_name, context)
        arguments = {
            "model": model_folder(settings.model_name),
            "max_model_len": self._chat.context,
            "tensor_parallel_size": settings.tensor_parallel,
            "seed": 42,
            "disable_log_stats": True,
        }
        if settings.tensor_parallel > 1:
            # This actor already holds the group's GPUs, so vLLM must not ask Ray for more.
            arguments["distributed_executor_backend"] = "mp"
        self._engine = AsyncLLMEngine.from_engine_args(AsyncEngineArgs(**arguments | settings.engine))
        self._sampling = SamplingParams(
            temperature=0,
            seed=42,
            max_tokens=settings.max_output_tokens,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )

    async def summarize(self, job: Job, text: str) -> Reply:
        # vLLM's own truncation would keep the end of the text.
        tokens, truncated = await asyncio.to_thread(self._chat.tokens, job, text)
        outputs = self._engine.generate({"prompt_token_ids": tokens}, self._sampling, uuid.uuid4().hex)
        answer = [output async for output in outputs][-1].outputs[0]
        if answer.finish_reason not in ("stop", "length"):
            return Reply(error=f"engine error: {answer.finish_reason}", retry=True)
        return local_reply(answer.text, len(tokens), len(answer.token_ids), truncated, answer.finish_reason)

    async def close(self) -> None:
        self._engine.shutdown()
