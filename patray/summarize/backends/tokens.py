"""Cutting a text to a model's window with its tokenizer, keeping the start."""

import threading
from typing import Any

from patray.errors import UsageError
from patray.hub import model_folder, quiet_transformers
from patray.summarize.jobs import MESSAGE_TOKENS, Job, Reply

_PLACE = "PATRAY-TEXT-GOES-HERE"


class Cutter:
    def __init__(self, name: str) -> None:
        from transformers import AutoTokenizer

        quiet_transformers()
        self.name, self.folder = name, model_folder(name, weights=False)
        self.tokenizer = AutoTokenizer.from_pretrained(self.folder)
        self._lock = threading.Lock()  # Each call sets the tokenizer's handling of special tokens.

    def encode(self, text: str, is_template: bool = False, **options: Any) -> Any:
        """A patent that spells out a special token, such as `<|im_end|>`, stays ordinary text."""
        with self._lock:
            return self.tokenizer(
                text, add_special_tokens=False, split_special_tokens=not is_template, **options
            )

    def for_service(self, job: Job, text: str) -> str:
        room = job.settings.context_tokens - job.settings.max_output_tokens - MESSAGE_TOKENS
        room -= len(self.encode(job.prompt.text)["input_ids"])
        # The cut can fall inside a character, or change how the last word splits, so count again.
        while len(spans := self.encode(text, return_offsets_mapping=True)["offset_mapping"]) > max(room, 1):
            text = text[: min(spans[max(room, 1)][0], len(text) - 1)]
        return text


class Chat(Cutter):
    """The exact tokens that a local model reads: its template around as much of the text as fits."""

    def __init__(self, name: str, context_tokens: int) -> None:
        from transformers import AutoConfig

        super().__init__(name)
        if not self.tokenizer.chat_template:
            raise UsageError(f"the model '{name}' has no chat template; choose an instruction-tuned one")
        config = AutoConfig.from_pretrained(self.folder).get_text_config()
        self.context = min(context_tokens, getattr(config, "max_position_embeddings", None) or context_tokens)
        self._frames: dict[str, tuple[list[int], list[int]]] = {}

    def tokens(self, job: Job, text: str) -> tuple[list[int], bool]:
        """The tokens, and whether the text was cut."""
        before, after = self._frame(job.prompt.text)
        room = self.context - job.settings.max_output_tokens - len(before) - len(after)
        if room < 1:
            raise UsageError(
                f"the prompt and the reply fill the {self.context:,} tokens that '{self.name}' reads"
            )
        body = self.encode(text)["input_ids"]
        return before + body[:room] + after, len(body) > room

    def _frame(self, prompt: str) -> tuple[list[int], list[int]]:
        from jinja2 import TemplateError

        if prompt not in self._frames:
            try:
                rendered = self._render([("system", prompt), ("user", _PLACE)])
            except TemplateError:  # Some models have no system role.
                rendered = self._render([("user", f"{prompt}\n\n{_PLACE}")])
            before, _, after = rendered.rpartition(_PLACE)
            self._frames[prompt] = (
                self.encode(before, True)["input_ids"],
                self.encode(after, True)["input_ids"],
            )
        return self._frames[prompt]

    def _render(self, turns: list[tuple[str, str]]) -> str:
        messages = [{"role": role, "content": content} for role, content in turns]
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )


def local_reply(
    text: str, input_tokens: int, output_tokens: int, truncated: bool, finish_reason: str
) -> Reply:
    summary = text.strip() or None
    error = None if summary else "empty reply"
    return Reply(summary, error, False, input_tokens, output_tokens, truncated, finish_reason)
