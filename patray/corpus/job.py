"""What the steps of one run share: its settings, and the scratch files through which they talk."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import pyarrow as pa

from patray.artifacts import Location
from patray.corpus.record import Skip
from patray.corpus.settings import PrepareSettings


@dataclass(frozen=True)
class Job:
    settings: PrepareSettings
    work: Location
    """A folder inside the output. Every file in it is written once and whole, so a task can be repeated."""
    predicting: bool = False

    def save(self, name: str, tables: Iterable[pa.Table], schema: pa.Schema) -> None:
        """Store tables so that `load` can fetch any one of them without the others."""
        # Compression pays for itself only over a network.
        options = pa.ipc.IpcWriteOptions(compression=None if self.work.is_local else "lz4", use_threads=False)
        with (
            (self.work / name).writing() as draft,
            pa.ipc.new_file(str(draft), schema, options=options) as file,
        ):
            for table in tables:
                file.write_batch(
                    pa.record_batch([column.combine_chunks() for column in table.columns], schema=schema)
                )

    def load(self, name: str, number: int = 0) -> pa.RecordBatch:
        with (self.work / name).open() as file:
            return pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(number)


@dataclass
class Tally:
    """What a step did, small enough for the driver to add up."""

    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    """Why records were skipped -> how many."""
    notes: dict[str, tuple[int, str]] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)
    """A reason -> its first skip, in words."""
    staged: list[str] = field(default_factory=list)
    skip_files: list[str] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        self.reasons.update(other.reasons)
        self.examples = other.examples | self.examples
        for remark, (count, example) in other.notes.items():
            before, first = self.notes.get(remark, (0, example))
            self.notes[remark] = before + count, first
        self.staged += other.staged
        self.skip_files += other.skip_files

    def dumps(self) -> str:
        return json.dumps(vars(self))

    @staticmethod
    def loads(text: str | bytes) -> "Tally":
        values = json.loads(text)
        return Tally(**values | {name: Counter(values[name]) for name in ("counts", "reasons")})

    def under(self, prefix: str) -> dict[str, int]:
        """The counts named "prefix NAME", by NAME."""
        return {k.removeprefix(f"{prefix} "): n for k, n in self.counts.items() if k.startswith(f"{prefix} ")}


@contextmanager
def skip_log(job: Job, name: str, tally: Tally) -> Iterator[Callable[..., None]]:
    """A function that counts a skip and lists it. `labels` says that the record came from a label source."""
    with (job.work / name).writing() as draft, draft.open("w", encoding="utf-8", errors="replace") as file:

        def log(skip: Skip, labels: bool = False) -> None:
            tally.counts["labels skipped" if labels else "skipped"] += 1
            reason = f"labels: {skip.reason}" if labels else skip.reason
            tally.reasons[reason] += 1
            tally.examples.setdefault(reason, ": ".join(filter(None, [skip.source, skip.detail])))
            file.write(json.dumps(asdict(skip), ensure_ascii=False) + "\n")

        yield log
        if file.tell():
            tally.skip_files.append(name)
