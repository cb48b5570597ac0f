"""Errors that reach the user as one line: what failed, where, and what to do."""


class PatrayError(Exception):
    """The work failed."""

    exit_code = 1


class UsageError(PatrayError):
    """The command, recipe or settings are wrong, and nothing was done."""

    exit_code = 2


class Stopped(PatrayError):
    """The work stopped early with its progress saved; the same command resumes it."""

    exit_code = 3


def find_cause(error: BaseException) -> PatrayError | None:
    """The patray error inside whatever Ray wrapped around it, if there is one."""
    seen: set[int] = set()
    pending = [error]
    while pending:
        current = pending.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        # Ray's wrappers subclass the original, but their text is a whole traceback.
        if isinstance(current, PatrayError) and not hasattr(current, "cause"):
            return current
        inner = [getattr(current, "cause", None), current.__cause__]
        inner += getattr(current, "worker_failures", {}).values()
        pending += [cause for cause in inner if isinstance(cause, BaseException)]
    return None
