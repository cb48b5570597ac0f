"""What the report shows of the patents themselves: their lengths, and a few beside their summaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from patray.classify.examples import Examples
from patray.classify.inputs import Input, Part, fields_of
from patray.hub import model_folder

MEASURED_PATENTS = 1000
SHOWN_PATENTS = 3
_SHOWN_WORDS = 100
# Quarter octaves from 1 to 65,536 tokens. Longer texts fall in the last bin.
LENGTH_EDGES = 2 ** np.arange(0, 16.25, 0.25)
_CHARACTERS_MEASURED = 500_000


def token_lengths(examples: Examples, inputs: Sequence[Input], encoder: str) -> dict[str, Any]:
    """A histogram of each whole field and each summary, from training patents spread over the split."""
    from tokenizers import Tokenizer

    file = f"{model_folder(encoder, weights=False)}/tokenizer.json"
    try:
        tokenizer = Tokenizer.from_file(file)
    except Exception:  # Older checkpoints lack the file; transformers converts them, but imports slowly.
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(model_folder(encoder, weights=False)).backend_tokenizer
    tokenizer.no_truncation()
    tokenizer.no_padding()
    views = [Input(parts=(part,)) for part in _parts(inputs) if part.prompt in (None, "patent")]
    lengths: dict[str, list[int]] = {view.name: [] for view in views}
    total = examples.count("train")
    stretches = 1 if total <= MEASURED_PATENTS else 10
    for start in (total * stretch // stretches for stretch in range(stretches)):
        for batch in examples.batches("train", views, start, start + MEASURED_PATENTS // stretches, size=32):
            for name, texts in batch.texts.items():
                starts = [text[:_CHARACTERS_MEASURED] for text in texts if text]
                lengths[name] += map(len, tokenizer.encode_batch_fast(starts))
    return {
        name: {
            "patents": len(values),
            "median": float(np.median(values)),
            "counts": np.histogram(np.clip(values, 1, LENGTH_EDGES[-1]), LENGTH_EDGES)[0].tolist(),
        }
        for name, values in lengths.items()
        if values
    }


def example_patents(examples: Examples, inputs: Sequence[Input]) -> list[dict[str, Any]]:
    """The first test patents, with the start of each field and every summary of it."""
    parts = [part if part.prompt else part.replace(words=_SHOWN_WORDS) for part in _parts(inputs)]
    views = [Input(parts=(part,)) for part in parts]
    shown = []
    for batch in examples.batches("test", views, 0, SHOWN_PATENTS):
        for row, id in enumerate(batch.ids):
            fields: dict[str, Any] = {name: {"summaries": {}} for name in fields_of(inputs)}
            for part in parts:
                if part.prompt:
                    fields[part.field]["summaries"][part.prompt] = batch.texts[part.name][row]
                else:
                    fields[part.field]["original"] = batch.texts[part.name][row]
            shown.append({"id": id, "labels": batch.labels[row], "fields": fields})
    return shown


def _parts(inputs: Sequence[Input]) -> list[Part]:
    summaries = dict.fromkeys(part for input in inputs for part in input.summarized)
    return [*(Part(field=name) for name in fields_of(inputs)), *summaries]
