"""`patray summarize`, and the options that every command that can make summaries shares."""

import json
from typing import Annotated, Any

import typer

from patray.cli.common import Json, show
from patray.errors import UsageError
from patray.summarize.settings import HOSTED_MODEL, LOCAL_MODEL, SummarizeSettings


def _option(name: str, metavar: str | None, text: str, panel: str = "Summaries") -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


Backend = Annotated[
    str | None,
    _option("--backend", "NAME", "openai or openai-batch (hosted), or vllm or transformers (your machines)."),
]
Model = Annotated[
    str | None, _option("--model", "NAME", f"Default: {HOSTED_MODEL}, or locally {LOCAL_MODEL}.")
]
BaseUrl = Annotated[
    str | None, _option("--base-url", "URL", "An OpenAI-compatible or Azure OpenAI endpoint.")
]
Rpm = Annotated[int | None, _option("--rpm", "N", "Requests a minute. Default: what the service reports.")]
Tpm = Annotated[int | None, _option("--tpm", "N", "Tokens a minute. Default: what the service reports.")]
Workers = Annotated[int | None, _option("--workers", "N", "Summarizing actors. Default: fits the machines.")]
Budget = Annotated[
    float | None, _option("--budget", "USD", "The most that this command spends. Default: 10.")
]
Price = Annotated[
    str | None,
    _option("--price", "IN,OUT", "List price per million input and output tokens; batches pay half."),
]
DryRun = Annotated[bool, _option("--dry-run", None, "Quote the missing summaries, and send nothing.")]

_MORE = "Fine control"


def summarize_settings(base: SummarizeSettings | None = None, **options: Any) -> SummarizeSettings:
    """A recipe's settings, or the defaults, under the options that were given. None means not given."""
    return (base or SummarizeSettings()).replace(**options)


def summarize_command(
    corpus: Annotated[str, typer.Argument(metavar="CORPUS", help="A Parquet file or folder of patents.")],
    out: Annotated[str, typer.Option("--out", metavar="DIR", help="The summaries folder, new or to add to.")],
    backend: Backend = None,
    field: Annotated[
        list[str] | None,
        typer.Option("--field", metavar="F", help="Repeatable. Default: abstract, claims and description."),
    ] = None,
    prompt: Annotated[
        list[str] | None,
        typer.Option(
            "--prompt", metavar="P", help="patent (default), simple, elaborate or a file. Repeatable."
        ),
    ] = None,
    model: Model = None,
    base_url: BaseUrl = None,
    rpm: Rpm = None,
    tpm: Tpm = None,
    workers: Workers = None,
    budget: Budget = None,
    price: Price = None,
    dry_run: DryRun = False,
    limit: Annotated[
        int | None, typer.Option("--limit", metavar="N", help="Only the first N patents.")
    ] = None,
    retry_failed: Annotated[
        bool, _option("--retry-failed", None, "Ask again for what failed.", _MORE)
    ] = False,
    max_output_tokens: Annotated[
        int | None, _option("--max-output-tokens", "N", "Default: 256.", _MORE)
    ] = None,
    context_tokens: Annotated[
        int | None,
        _option("--context-tokens", "N", "Prompt, text and reply together. Default: 16385.", _MORE),
    ] = None,
    tokenizer: Annotated[
        str | None,
        _option("--tokenizer", "NAME", "A Hugging Face model that counts a service's tokens.", _MORE),
    ] = None,
    param: Annotated[
        list[str] | None,
        _option("--param", "KEY=VALUE", "Set a request parameter; KEY= leaves it out.", _MORE),
    ] = None,
    timeout: Annotated[float | None, _option("--timeout", "S", "Seconds to wait for a reply.", _MORE)] = None,
    api_version: Annotated[
        str | None, _option("--api-version", "DATE", "For Azure's dated API.", _MORE)
    ] = None,
    queue_tokens: Annotated[
        int | None, _option("--queue-tokens", "N", "Your Batch API queue limit. Default: 20 million.", _MORE)
    ] = None,
    tensor_parallel: Annotated[
        int | None, _option("--tensor-parallel", "N", "GPUs per engine.", _MORE)
    ] = None,
    engine: Annotated[
        list[str] | None, _option("--engine", "KEY=VALUE", "Set an argument of vLLM's engine.", _MORE)
    ] = None,
    as_json: Json = False,
) -> None:
    """Summarize patents with a language model. A rerun buys only what is missing."""
    given = locals()
    if backend is None:
        raise UsageError("name a --backend: openai or openai-batch (hosted), or vllm or transformers (local)")
    options = {name: value for name, value in given.items() if name in SummarizeSettings.model_fields}
    settings = SummarizeSettings.parse(options | {"parameters": _pairs(param), "engine": _pairs(engine)})

    from patray.corpus.table import Corpus
    from patray.summarize.pipeline import default_fields, summarize

    opened = Corpus.open(corpus)
    wanted = [(name, each) for name in field or default_fields(opened) for each in prompt or ["patent"]]
    result = summarize(opened, out, settings, wanted, dry_run=dry_run, limit=limit)
    show(result.to_dict(), as_json, str(result))


def _pairs(words: list[str] | None) -> dict[str, Any]:
    """Values are JSON where they can be, and text otherwise."""
    pairs = {}
    for word in words or []:
        key, equals, value = word.partition("=")
        if not key or not equals:
            raise UsageError(f"'{word}' is not KEY=VALUE")
        try:
            pairs[key] = json.loads(value)
        except ValueError:
            pairs[key] = value
    return pairs
