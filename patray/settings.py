"""The base of every stage's settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from patray.errors import UsageError


class Settings(BaseModel):
    """Frozen and typed. Unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Settings from user input, or a one-line `UsageError`. A value of None keeps the default."""
        try:
            return cls.model_validate({key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            problems = "; ".join(_describe(problem) for problem in error.errors())
            raise UsageError(f"{source}: {problems}" if source else problems) from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some values changed. A value of None keeps the present one."""
        given = {key: value for key, value in changes.items() if value is not None}
        return self.parse({name: getattr(self, name) for name in self.model_fields_set} | given)


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{key}'"
    if problem["type"] == "missing":
        return f"'{key}' is required"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
