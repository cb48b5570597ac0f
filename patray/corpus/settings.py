"""What `prepare` reads, keeps and holds out. Also the [prepare] table of a recipe."""

import io
import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from patray.corpus.record import REQUIRABLE
from patray.settings import Settings


def _listed(value: Any) -> Any:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


def _size(value: Any) -> Any:
    """A whole number is a count of patents; one between 0 and 1 is a share."""
    typed = isinstance(value, str) and re.fullmatch(r"\d+(?:_\d+)*|\d*\.\d+", value)
    number = float(value) if typed else value
    if not isinstance(number, int | float) or not 0 <= number < 1e12 or (number > 1 and number % 1):
        raise ValueError("give a number of patents, or a share between 0 and 1")
    return number if number % 1 else int(number)


def _day(value: Any) -> Any:
    # Pydantic would take a bare year for seconds since 1970.
    if isinstance(value, date) or re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
        return value
    raise ValueError("write the date as YYYY-MM-DD")


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Size = Annotated[int | float, BeforeValidator(_size)]
Day = Annotated[date, BeforeValidator(_day)]


class PrepareSettings(Settings):
    language: str = "en"
    """A two-letter code, or "any". Text that its source marks as another language is left out."""
    description: Literal["whole", "detailed"] = "whole"
    columns: dict[str, str] = Field(default_factory=dict)
    """Corpus column -> the table's name for it. A new name on the left makes a further text field."""
    encoding: str | None = None
    """For text files that are in none of UTF-8, UTF-16 and Windows-1252."""
    date_order: Literal["dmy", "mdy"] | None = None
    """For tables in which every date can be read both ways."""

    labels: Names = ()
    """Files from which only labels are taken, joined by id."""
    label_scheme: Literal["cpc", "ipc", "main_ipc"] | None = None
    """What a column holds when its name, such as "labels", does not say."""

    countries: Names = ()
    date_from: Day | None = None
    date_to: Day | None = None
    """The last day kept. A patent's date is that of its earliest publication among the inputs."""
    require: Names = ()
    """Columns that a patent must have, after its kinds are merged and labels joined."""

    test: Names = ()
    """Further inputs whose patents are the test split, whatever their country and date."""
    valid_from: Day | None = None
    test_from: Day | None = None
    train_size: Size | None = None
    """When set, patents that no split draws are left out of the corpus."""
    valid_size: Size | None = None
    test_size: Size | None = None
    seed: int = Field(default=0, ge=0)
    resplit: bool = False
    """Ignore the splits that the inputs give."""

    @field_validator("language")
    @classmethod
    def _language(cls, value: str) -> str:
        if not re.fullmatch(r"[a-z]{2}|any", value.lower()):
            raise ValueError("give a two-letter code such as en, or 'any'")
        return value.lower()

    @field_validator("countries")
    @classmethod
    def _countries(cls, values: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[A-Za-z]{2}", value) for value in values):
            raise ValueError("give two-letter codes such as EP")
        return tuple(value.upper() for value in values)

    @field_validator("encoding")
    @classmethod
    def _encoding(cls, value: str | None) -> str | None:
        try:
            return value and io.TextIOWrapper(io.BytesIO(), value).encoding
        except LookupError:
            raise ValueError(f"'{value}' is not an encoding that Python knows") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.splits_by_date and self.sets_sizes:
            raise ValueError("split by date or by size, not both")
        for first, second in [("valid_from", "test_from"), ("date_from", "date_to")]:
            if (getattr(self, first) or date.min) > (getattr(self, second) or date.max):
                raise ValueError(f"{first} is after {second}")
        known = [*REQUIRABLE, *self.columns]
        for name in self.require:
            if name not in known:
                raise ValueError(f"cannot require '{name}'; the columns are {', '.join(known)}")
        return self

    @property
    def splits_by_date(self) -> bool:
        return bool(self.valid_from or self.test_from)

    @property
    def sets_sizes(self) -> bool:
        return (self.train_size, self.valid_size, self.test_size) != (None, None, None)

    @property
    def needs_dates(self) -> bool:
        return self.splits_by_date or bool(self.date_from or self.date_to) or "date" in self.require
