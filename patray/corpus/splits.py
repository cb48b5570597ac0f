"""Dividing patents into train, valid and test, with relatives always on one side.

Arrays have an entry for each patent. A split is its position in `SPLITS`, so 0 is none.
"""

from datetime import date

import numpy as np
from numpy.typing import NDArray

from patray.corpus.record import SPLITS
from patray.corpus.settings import PrepareSettings
from patray.errors import UsageError

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

NONE, TRAIN, VALID, TEST = range(4)
NO_DATE = 99_999_999
_DEFAULT_SHARE = 0.1


def day_number(day: date) -> int:
    return day.year * 10_000 + day.month * 100 + day.day


def per_group(combine: np.ufunc, groups: Ints, values: Ints, start: int) -> Ints:
    """One value for each group number, such as its members' minimum."""
    combined = np.full(int(groups.max(initial=-1)) + 1, start, np.int64)
    combine.at(combined, groups, values)
    return combined


def connect(count: int, owners: Ints, links: Ints) -> Ints:
    """A group number for each patent, the same for those joined by any chain of shared links."""
    order = np.argsort(links)
    shared = np.flatnonzero(links[order[1:]] == links[order[:-1]])
    left, right = owners[order[shared]], owners[order[shared + 1]]
    if (left == right).all():
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def assign(
    given: Ints, groups: Ints, keys: Ints, dates: Ints, labelled: Flags, settings: PrepareSettings
) -> Ints:
    """Given splits stand. Other labelled patents are split by date or by lot, unless all three are given."""
    splits = given.copy()
    asked = settings.splits_by_date or settings.sets_sizes
    has = {split: bool((given == split).any()) for split in (TRAIN, VALID, TEST)}
    if has[TRAIN] and not asked:
        return splits
    if asked and given.all():
        if has[VALID] or not (settings.valid_size or settings.valid_from) or not has[TRAIN]:
            raise UsageError("the inputs give every patent a split already; pass --resplit to replace them")
        splits[given == TRAIN] = NONE  # A validation split is cut from the given training split.
        labelled = labelled & (given == TRAIN)

    # A relative of a given training patent trains too. One of a held-out patent must stay out.
    anchors = per_group(np.maximum, groups, splits, NONE)[groups]
    free = (splits == NONE) & labelled
    splits[free & (anchors == TRAIN)] = TRAIN
    free &= anchors == NONE
    if settings.splits_by_date:
        earliest = per_group(np.minimum, groups[free], dates[free], NO_DATE)[groups[free]]
        if len(earliest) and (earliest == NO_DATE).all():
            raise UsageError("no patent has a date to split by; name its column with --column date=NAME")
        made = np.full(len(earliest), TRAIN)
        for split, start in [(VALID, settings.valid_from), (TEST, settings.test_from)]:
            if start:
                made[earliest >= day_number(start)] = split
        splits[free] = np.where(earliest == NO_DATE, NONE, made)
    else:
        splits[free] = _draw(groups[free], keys[free], _sizes(int(free.sum()), has, settings), settings.seed)
    return splits


def overlapping(splits: Ints, groups: Ints) -> Flags:
    """Which patents have a relative, or identical text, in another split."""
    sides = per_group(np.bitwise_or, groups, (1 << splits) >> 1, 0)[groups]
    return (splits != NONE) & (sides & (sides - 1) != 0)


def _sizes(available: int, has: dict[int, bool], settings: PrepareSettings) -> dict[int, int]:
    """How many patents each split draws, in the order in which they draw."""
    sizes, shares = {}, 0
    # Beside a small sample for training, a tenth of millions would be a large bill for summaries.
    default = settings.train_size // 8 if isinstance(settings.train_size, int) else _DEFAULT_SHARE
    for split, size in [
        (TEST, settings.test_size),
        (VALID, settings.valid_size),
        (TRAIN, settings.train_size),
    ]:
        if size is None and split != TRAIN:
            size = 0 if has[split] else default
        if size is not None:
            sizes[split] = size if isinstance(size, int) else round(size * available)
            shares += isinstance(size, float)
    # Rounded shares may add up to one or two more than there are.
    if sum(sizes.values()) > available + shares:
        wanted = ", ".join(f"{size:,} for {SPLITS[split]}" for split, size in reversed(sizes.items()))
        raise UsageError(f"only {available:,} labelled patents can be drawn, too few for {wanted}")
    return sizes | {TRAIN: sizes.get(TRAIN, available)}


def _draw(groups: Ints, keys: Ints, sizes: dict[int, int], seed: int) -> Ints:
    """Whole groups by lot. A group's lot depends on its ids and the seed, not on the order of the input."""
    _, groups, members = np.unique(groups, return_inverse=True, return_counts=True)
    lots = per_group(np.minimum, groups, keys, np.iinfo(np.int64).max).view(np.uint64)
    lots ^= np.uint64(seed * 0x9E3779B97F4A7C15 % 2**64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's mixing
        lots = (lots ^ (lots >> np.uint64(30))) * np.uint64(multiplier)
    waiting = np.argsort(lots)
    drawn = np.full(len(members), NONE)
    for split, room in sizes.items():
        # Take groups in turn, passing over any that no longer fits.
        while len(fitting := waiting[members[waiting] <= room]):
            taken = fitting[np.cumsum(members[fitting]) <= room]
            drawn[taken] = split
            room -= int(members[taken].sum())
            waiting = waiting[drawn[waiting] == NONE]
    return drawn[groups]
