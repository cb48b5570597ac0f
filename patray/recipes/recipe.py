"""Loading a recipe, with changes from the command line."""

import tomllib
from collections.abc import Iterable
from importlib import resources
from pathlib import PurePath
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from patray.artifacts import Location, Place
from patray.classify.encoder.settings import EncoderSettings
from patray.corpus.settings import PrepareSettings
from patray.errors import UsageError
from patray.experiment.settings import SweepSettings, TableName, TableSettings
from patray.settings import Settings
from patray.summarize.settings import QualitySettings, SummarizeSettings

SHIPPED = ("demo", "uspto-70k", "clef-ip")
DEFAULT_FILE = "patray.toml"


class DataSettings(Settings):
    """Where the patents come from. `corpus` wins over `files`, and `files` over `dataset`."""

    corpus: str | None = None
    """Parquet that is used as it is."""
    files: tuple[str, ...] = ()
    """Anything that `prepare` reads."""
    dataset: Literal["demo", "uspto-70k"] | None = None
    limit: int | None = Field(default=None, ge=3)
    """Use only this many patents, the first of each split in proportion."""
    summaries: str | None = None
    """A summaries folder to use and add to, instead of the run's own."""


class Recipe(Settings):
    name: str
    out: str | None = None
    """The run's folder; by default runs/NAME."""
    paper: Literal["uspto-70k", "clef-ip"] | None = None
    data: DataSettings = DataSettings()
    prepare: PrepareSettings = PrepareSettings()
    summarize: SummarizeSettings = SummarizeSettings()
    quality: QualitySettings = QualitySettings()
    encoder: EncoderSettings = EncoderSettings()
    sweep: SweepSettings = SweepSettings()
    tables: dict[TableName, TableSettings] = Field(min_length=1)

    @model_validator(mode="after")
    def _has_patents(self) -> Self:
        if not (self.data.corpus or self.data.files or self.data.dataset):
            raise ValueError("it names no patents; give --corpus, or `corpus` or `files` under [data]")
        return self


def recipe_text(source: Place) -> str:
    if source in SHIPPED:
        return resources.files(__package__).joinpath(f"{source}.toml").read_text("utf-8")
    file = Location.of(source)
    if not file.exists() or file.is_dir():
        raise UsageError(f"there is no recipe '{source}'; name a TOML file, or one of {', '.join(SHIPPED)}")
    try:
        return file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{source} is not UTF-8, as TOML must be; save it again as UTF-8") from None


def load_recipe(source: Place, changes: Iterable[str] = (), corpus: Place | None = None) -> Recipe:
    """A shipped recipe or a file. Each change is KEY=VALUE, such as `encoder.epochs=3`."""
    text = recipe_text(source)
    try:
        values = {"name": PurePath(str(source)).stem} | tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "; write Windows paths with / or in 'single quotes'" if "\\" in text else ""
        raise UsageError(f"{source} is not valid TOML: {error}{hint}") from None
    for change in changes:
        key, equals, value = change.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, such as encoder.epochs=3, not '{change}'")
        _assign(values, key.strip(), _value(value.strip()))
    if corpus is not None:
        _assign(values, "data.corpus", str(corpus))
    return Recipe.parse(values, str(source))


def init(recipe: Place = "demo", out: Place = DEFAULT_FILE) -> dict[str, Any]:
    """Write a commented copy of a recipe to edit. An existing file is never replaced."""
    text, file = recipe_text(recipe), Location.output(out)
    if file.exists():
        raise UsageError(f"{file} exists already; move it away, or name another file with --out")
    file.write_bytes(text.encode())
    return {"recipe": str(file)}


def _value(text: str) -> Any:
    """TOML where it is that. Shells eat quotes, so bare words are text, inside a list as well."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [_value(item.strip()) for item in text[1:-1].split(",")]
        return text


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    *tables, last = key.split(".")
    for table in tables:
        values = values.setdefault(table, {})
        if not isinstance(values, dict):
            raise UsageError(f"cannot set '{key}': '{table}' is a value, not a table")
    values[last] = value
