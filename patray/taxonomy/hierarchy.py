"""The five levels of a canonical symbol such as `A61B17/29`."""

from functools import lru_cache
from typing import Literal, get_args

Level = Literal["section", "class", "subclass", "group", "subgroup"]
LEVELS: tuple[Level, ...] = get_args(Level)


@lru_cache(maxsize=1 << 17)
def path(symbol: str) -> tuple[str, ...]:
    """The symbol's ancestors from the section down, then itself: A, A61, A61B, A61B17, A61B17/29.

    A main group has no slash, which keeps it apart from its own `/00` subgroup. Subgroups do not nest.
    """
    steps = [symbol[:1], symbol[:3], symbol[:4], symbol.partition("/")[0], symbol]
    return tuple(dict.fromkeys(steps))


def at_level(symbol: str, level: Level) -> str | None:
    """The symbol's ancestor at a level, or None if the symbol is coarser than that."""
    steps, depth = path(symbol), LEVELS.index(level)
    return steps[depth] if depth < len(steps) else None
