"""What a classifier reads. This is the one place where a patent becomes its input text."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from patray.errors import UsageError
from patray.settings import Settings

if TYPE_CHECKING:
    from patray.summarize.reader import Summaries

_PART = re.compile(r"(?P<field>[^:]+)(?::(?P<words>[1-9]\d*)|:(?P<summary>summary)(?::(?P<prompt>.+))?)?")


class Part(Settings):
    """One field: whole, cut to its first words, or summarized."""

    field: str
    words: int | None = None
    prompt: str | None = None
    model: str | None = None
    """The summarizer, once `Input.resolve` has found it."""

    @property
    def name(self) -> str:
        if self.prompt:
            return f"{self.field}:summary" + ("" if self.prompt == "patent" else f":{self.prompt}")
        return f"{self.field}:{self.words}" if self.words else self.field

    def sources(self, batch: pa.Table) -> list[str | None]:
        """The field's own text; None where it is blank."""
        return [text if text and not text.isspace() else None for text in _strings(batch, self.field)]

    def texts(self, batch: pa.Table, summaries: "Summaries | None") -> list[str | None]:
        if self.prompt is None:
            texts = self.sources(batch)
            if self.words:
                return [text and " ".join(text.split(None, self.words)[: self.words]) for text in texts]
            return texts
        if summaries is None or self.model is None:
            return [None] * len(batch)
        ids, texts = batch["id"].to_pylist(), _strings(batch, self.field)
        return summaries.lookup(self.field, self.prompt, self.model, ids, texts)

    def unsummarized(self, batch: pa.Table, summaries: "Summaries") -> list[str]:
        """Ids that have text, but neither a summary of that text nor a recorded failure."""
        assert self.prompt
        assert self.model
        ids, texts = batch["id"].to_pylist(), _strings(batch, self.field)
        failures = summaries.failed(self.field, self.prompt, self.model, ids, texts)
        rows = zip(ids, self.sources(batch), self.texts(batch, summaries), failures, strict=True)
        return [id for id, source, summary, failure in rows if source and not summary and not failure]

    def resolve(self, summaries: "Summaries | None", model: str | None) -> "Part":
        from patray.summarize.prompts import load_prompt

        if self.prompt is None:
            return self
        if summaries is None:
            raise UsageError(f"the input '{self.name}' needs summaries; name their folder with --summaries")
        stored = [(p, m) for f, p, m in summaries.available() if f == self.field and model in (None, m)]
        # A custom prompt may be named in full, by its stem alone, or by its file.
        matches = [(p, m) for p, m in stored if p == self.prompt]
        if not matches and "." in self.prompt:
            name = load_prompt(self.prompt).name
            matches = [(p, m) for p, m in stored if p == name]
        elif not matches and self.prompt not in ("patent", "simple", "elaborate"):
            matches = [(p, m) for p, m in stored if re.fullmatch(rf"{re.escape(self.prompt)}\W[0-9a-f]+", p)]
        if not matches:
            raise UsageError(f"there are no summaries for '{self.name}'; make them with `patray summarize`")
        if len(matches) > 1:
            choices = ", ".join(f"{p} by {m}" for p, m in matches)
            raise UsageError(f"'{self.name}' could be {choices}; name the prompt in full, or --summary-model")
        return Part(field=self.field, prompt=matches[0][0], model=matches[0][1])


class Input(Settings):
    """Such as `abstract`, `claims:100`, `claims:summary:elaborate` or `title+abstract`."""

    parts: tuple[Part, ...]

    @staticmethod
    def of(spec: str) -> "Input":
        parts = []
        for text in spec.split("+"):
            match = _PART.fullmatch(text.strip())
            if not match:
                raise UsageError(
                    f"cannot read the input '{spec}'; write FIELD, FIELD:WORDS, FIELD:summary or "
                    "FIELD:summary:PROMPT, joined by + if there are several"
                )
            prompt = (match["prompt"] or "patent") if match["summary"] else None
            parts.append(Part.parse({"field": match["field"], "words": match["words"], "prompt": prompt}))
        return Input(parts=tuple(parts))

    @property
    def name(self) -> str:
        return "+".join(part.name for part in self.parts)

    @property
    def summarized(self) -> list[Part]:
        return [part for part in self.parts if part.prompt]

    def resolve(self, summaries: "Summaries | None", model: str | None = None) -> "Input":
        """This input with each summary tied to one stored prompt and summarizer."""
        return Input(parts=tuple(part.resolve(summaries, model) for part in self.parts))

    def texts(self, batch: pa.Table, summaries: "Summaries | None" = None) -> list[str | None]:
        """One text for each row of `batch`, which has `id` and the fields.

        None where every field is blank, and where a field has text but no current summary of it:
        original text never stands in for a summary.
        """
        columns = [part.texts(batch, summaries) for part in self.parts]
        texts = ["\n".join(filter(None, row)) or None for row in zip(*columns, strict=True)]
        for part, column in zip(self.parts, columns, strict=True):
            if part.prompt and None in column:
                rows = zip(texts, part.sources(batch), column, strict=True)
                texts = [None if source and not summary else text for text, source, summary in rows]
        return texts


def fields_of(inputs: Sequence[Input]) -> list[str]:
    return list(dict.fromkeys(part.field for input in inputs for part in input.parts))


def _strings(batch: pa.Table, field: str) -> list[str | None]:
    try:
        return batch[field].cast(pa.large_string()).to_pylist()
    except pa.ArrowException:
        raise UsageError(f"the column '{field}' holds {batch[field].type}, not text") from None
