"""The `patray` command: parse, call, print."""

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

import typer

from patray.errors import PatrayError, Stopped, find_cause
from patray.progress import say

if TYPE_CHECKING:
    from patray.workflow.stages import Stage

_INTERRUPTED = Stopped("interrupted; run the same command again to resume")

# Each command is `NAME_command` in its module. Only the one that runs is imported, to start quickly.
COMMANDS = {
    "run": "experiment",
    "init": "experiment",
    "fetch": "corpus",
    "prepare": "corpus",
    "summarize": "summarize",
    "train": "classify",
    "sweep": "experiment",
    "predict": "classify",
    "evaluate": "evaluate",
    "report": "experiment",
    "status": "status",
}


def build_app(names: Sequence[str] = tuple(COMMANDS)) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def patray() -> None:
        """Assign CPC and IPC classes to patents, from their text or from LLM summaries of it."""

    for name in names:
        app.command(name)(getattr(import_module(f"patray.cli.{COMMANDS[name]}"), f"{name}_command"))
    return app


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit: 0 finished, 1 failed, 2 wrong usage, 3 stopped and resumable."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    app = build_app(words[:1]) if words and words[0] in COMMANDS else build_app()
    _exit_after(lambda: app(words, prog_name="patray"))


def job(name: "Stage") -> NoReturn:
    """`patray NAME` with this process's arguments; with none, that stage of the default recipe."""
    if sys.argv[1:]:
        main([name, *sys.argv[1:]])
    from patray.cli.experiment import run_default

    _exit_after(lambda: run_default(name))


def _exit_after(work: Callable[[], object]) -> NoReturn:
    try:
        work()
    except KeyboardInterrupt:
        _fail(_INTERRUPTED)
    except SystemExit as ending:
        if ending.code == 130:  # Typer's code for Ctrl-C
            _fail(_INTERRUPTED)
        raise
    except Exception as error:
        cause = find_cause(error) or (PatrayError(str(error)) if isinstance(error, OSError) else None)
        if cause is None or os.environ.get("PATRAY_DEBUG"):
            raise
        _fail(cause)
    sys.exit(0)


def _fail(error: PatrayError) -> NoReturn:
    say(f"patray: {error}")
    sys.exit(error.exit_code)
