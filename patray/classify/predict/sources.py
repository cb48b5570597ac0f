"""Whatever `predict` is given, as a corpus."""

from collections.abc import Sequence
from fnmatch import fnmatch
from typing import TYPE_CHECKING

import pyarrow as pa

from patray.artifacts import MANIFEST, Location, Place
from patray.classify.model import Card
from patray.classify.views import FIELDS, field_for
from patray.corpus.table import Corpus
from patray.errors import UsageError
from patray.progress import say

if TYPE_CHECKING:
    from patray.corpus.settings import PrepareSettings

TEXT_ID = "text"
_CORPUS_COLUMNS = {"id", *FIELDS, "fig_desc", "cpc", "ipc", "main_ipc", "date", "split"}


def from_text(text: str, field: str | None, fields: Sequence[str], scratch: Location) -> Corpus:
    if field is not None and field not in fields:
        raise UsageError(f"the model reads {', '.join(fields)}, not '{field}'")
    if not text.strip():
        raise UsageError("--text is empty")
    plain = text.encode(errors="replace").decode()  # A terminal can pass bytes that are not text.
    file = scratch / "text.parquet"
    file.write_table(pa.table({"id": [TEXT_ID], field or field_for(plain, fields): [plain]}))
    return Corpus.open(file)


def from_files(
    inputs: Sequence[Place], reading: "PrepareSettings | None", card: Card, scratch: Location
) -> tuple[Corpus, dict[str, int]]:
    """The patents in input order, and how many records were skipped for each reason."""
    if (
        len(inputs) == 1
        and not (reading and reading.model_fields_set)
        and (corpus := _as_corpus(inputs[0], card))
    ):
        return corpus, {}
    from patray.corpus.pipeline import collect
    from patray.corpus.settings import PrepareSettings

    settings = PrepareSettings(language=card.language, description=card.description)
    settings = settings.replace(**reading.model_dump(exclude_unset=True)) if reading else settings
    result = collect(inputs, scratch / "corpus", settings, card.fields)
    for reason, count in result.skip_reasons.items():
        say(f"Skipped {count:,}: {reason}, first {result.skip_examples[reason]}")
    for note in result.notes:
        say(f"Note: {note}")
    return Corpus.open(scratch / "corpus"), result.skip_reasons


def protect(inputs: Sequence[Place], out: Location) -> None:
    """Predictions must not replace an input, nor be read as one by the next run."""
    for source in map(Location.of, inputs):
        is_inside = out.path.startswith(f"{source.path.rstrip('/')}/") and out.name[0] not in "._"
        if out.root == source.root and (is_inside or out.path == source.path or _matches(out, source)):
            raise UsageError(f"{out} would be among the inputs; write the predictions elsewhere")


def _matches(file: Location, pattern: Location) -> bool:
    is_as_deep = "**" in pattern.path or file.path.count("/") == pattern.path.count("/")
    return is_as_deep and fnmatch(file.path, pattern.path)


def _as_corpus(source: Place, card: Card) -> Corpus | None:
    """A corpus is read where it lies and as training read it, so its ids and summaries still match."""
    location = Location.of(source)
    if location.is_dir() and (location / MANIFEST).exists():
        return Corpus.open(location)
    files = (
        [info for info in location.list(recursive=True) if info.is_file]
        if location.is_dir()
        else [location.info()]
    )
    if not all(
        info.extension.lower() == "parquet" or info.base_name.startswith((".", "_")) for info in files
    ):
        return None
    try:
        corpus = Corpus.open(location)
    except UsageError:
        return None
    # Otherwise some column may be one of the fields under another name, which `prepare` knows.
    is_plain = {*corpus.columns} <= _CORPUS_COLUMNS or {"title", *card.fields} <= {*corpus.columns}
    return corpus if is_plain else None
