"""Turning a plan's row numbers back into text, a block at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from patray.corpus.table import Piece
from patray.summarize.jobs import Block, Job, Request, is_blank
from patray.summarize.plan import Plan, read_texts
from patray.summarize.settings import SummarizeSettings
from patray.summarize.store import Store

_BLOCK_CHARACTERS = 8_000_000
_READING_ROWS = 2048
_READING_PIECES = 32


@dataclass(frozen=True)
class Reading:
    """The work of one read task: some pieces of the corpus, and which of their rows a job needs."""

    job: int
    pieces: tuple[Piece, ...]
    rows: NDArray[np.uint32]

    def requests(self, job: Job) -> Iterator[Request]:
        for piece in self.pieces:
            start = piece.start
            for batch in read_texts(piece, job.field):
                low, high = self.rows.searchsorted([start, start + len(batch)])
                for row in batch.take(self.rows[low:high].astype(np.int64) - start).to_pylist():
                    if not is_blank(row["text"]):
                        # Keyed afresh, so that a corpus edited during the run cannot misfile a reply.
                        text = job.clip(row["text"])
                        yield Request(row["id"], job.key(text.encode()), text)
                start += len(batch)
                if high == len(self.rows):
                    return

    def blocks(self, job: Job, size: int) -> Iterator[Block]:
        """Blocks have the same names and rows each time, so that a retried one is recognised."""
        requests: list[Request] = []
        characters = number = 0
        for request in self.requests(job):
            requests.append(request)
            characters += len(request.text)
            if len(requests) == size or characters > _BLOCK_CHARACTERS:
                yield Block(f"{self.job}.{self.rows[0]}.{number}", self.job, requests)
                requests, characters, number = [], 0, number + 1
        if requests:
            yield Block(f"{self.job}.{self.rows[0]}.{number}", self.job, requests)


@dataclass(frozen=True)
class Order:
    """All that is needed to buy the missing summaries, apart from the key."""

    store: Store
    jobs: Sequence[Job]
    settings: SummarizeSettings
    """The jobs' settings, with paths and the service's URL as they must read on any machine."""
    run: str
    readings: Sequence[Reading]
    watch_failures: bool

    def requests(self) -> Iterator[tuple[Job, Request]]:
        for reading in self.readings:
            job = self.jobs[reading.job]
            yield from ((job, request) for request in reading.requests(job))


def readings(plans: Sequence[Plan], pieces: Sequence[Piece]) -> list[Reading]:
    """Pieces that lack only a few summaries are read together, so that blocks stay full."""
    found = []
    for job, plan in enumerate(plans):
        group: list[Piece] = []
        first = 0
        for piece in pieces:
            low, high = plan.rows.searchsorted([piece.start, piece.start + piece.rows])
            if low == high:
                continue
            group.append(piece)
            if high - first >= _READING_ROWS or len(group) == _READING_PIECES or high == len(plan.rows):
                found.append(Reading(job, tuple(group), plan.rows[first:high]))
                group, first = [], int(high)
    return found
