"""What all commands share: the --json switch and printing a result."""

import json
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def show(result: Mapping[str, Any], as_json: bool, text: str | None = None) -> None:
    """Print a result on stdout: as JSON, as the given text, or as indented `key: value` lines."""
    if as_json:
        print(json.dumps(result, allow_nan=False, default=str))
    else:
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        print("\n".join(_lines(result)) if text is None else text)


def _lines(result: Mapping[str, Any], indent: str = "") -> list[str]:
    lines = []
    for key, value in result.items():
        if isinstance(value, Mapping) and value:
            lines += [f"{indent}{key}:", *_lines(value, indent + "  ")]
        elif value not in (None, {}, []):
            lines.append(f"{indent}{key}: {_plain(value)}")
    return lines


def _plain(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    if isinstance(value, Mapping):
        return "(" + "; ".join(_lines(value)) + ")"
    return f"{round(value, 4):g}" if isinstance(value, float) else str(value)
