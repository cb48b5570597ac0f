"""What every reader is given: a file's bytes, and the choices that apply to all formats."""

import io
import posixpath
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any

from patray.corpus import limits
from patray.corpus.record import Item, Record, Role, Skip, Unreadable
from patray.corpus.settings import PrepareSettings
from patray.corpus.text import detailed_part, without_cancelled
from patray.taxonomy.symbols import is_cpc_only

BLOCK_BYTES = 1 << 20
_SAMPLE_BYTES = 1 << 22
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_UNSTATED_LANGUAGES = ("", "xx")


class Blocks(io.RawIOBase):
    """A stream over blocks of bytes."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._rest = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(BLOCK_BYTES), b"")


def stream_of(blocks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(Blocks(blocks))


@dataclass
class Source:
    """An open file, or a member of an archive."""

    name: str
    stream: IO[bytes]
    expansion: limits.Expansion
    share: tuple[int, int] = (0, 1)
    """(k, n): this task reads the k-th of n shares. Formats that cannot be divided are all in share 0."""
    depth: int = 0

    @property
    def stem(self) -> str:
        return posixpath.splitext(posixpath.basename(self.name))[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    def part_of(self, count: int) -> slice:
        """Which of so many bytes, members or row groups are in this share."""
        index, shares = self.share
        return slice(count * index // shares, count * (index + 1) // shares)

    def member(self, name: str, stream: IO[bytes]) -> "Source":
        def metered() -> Generator[bytes, None, None]:
            for block in blocks_of(stream):
                self.expansion.spend(len(block))
                yield block

        if self.depth >= limits.ARCHIVE_DEPTH:
            raise Unreadable("nested too deeply", f"over {limits.ARCHIVE_DEPTH} archives inside one another")
        return Source(name, stream_of(metered()), self.expansion, depth=self.depth + 1)

    def head(self, size: int) -> bytes:
        """The first bytes, which stay to be read."""
        head = self.stream.read(size)
        if self.stream.seekable():
            self.stream.seek(0)
        else:
            self.stream = stream_of(chain([head], blocks_of(self.stream)))
        return head

    def seekable(self) -> IO[bytes]:
        """For formats that keep their directory at the end. Nothing is unpacked to disk."""
        if not self.stream.seekable():
            held = io.BytesIO()
            for block in blocks_of(self.stream):
                if held.write(block) and held.tell() > limits.IN_MEMORY_BYTES:
                    raise limits.too_large("inside an archive, this kind of file", limits.IN_MEMORY_BYTES)
            held.seek(0)
            self.stream = held
        return self.stream

    def text(self, encoding: str | None) -> IO[str]:
        """The file as text. Bytes that do not decode become lone surrogates, and cost only their record."""
        from charset_normalizer import from_bytes

        sample = self.head(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            sample = _whole_characters(sample)
        match = from_bytes(sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
        if not (encoding := encoding or (match.encoding if match is not None else None)):
            raise Unreadable("unknown format", "if this is text, name its encoding with --encoding")
        text = io.TextIOWrapper(self.stream, encoding, "surrogateescape", newline="")
        self.stream = io.BytesIO()  # The wrapper owns the stream now.
        return text


def _whole_characters(sample: bytes) -> bytes:
    """A sample cut after a line break, at a length that divides by the width of any character."""
    end = sample.rfind(b"\n") + 1 or len(sample)
    return sample[: end + -end % 4] if b"\n\0" in sample[end - 1 : end + 1] else sample[:end]


@dataclass
class Reading:
    """The settings for one task's files, and what it noticed in them."""

    settings: PrepareSettings
    role: Role = "patents"
    predicting: bool = False
    """Only ids and text matter, so labels and dates that need an option to be read are passed over."""
    notes: dict[str, tuple[int, str]] = field(default_factory=dict)
    """A remark -> how often it applied, and the first place."""
    mapped: set[str] = field(default_factory=set)
    """The keys of `settings.columns` that some table had."""

    @property
    def wants_text(self) -> bool:
        return self.role != "labels"

    def note(self, remark: str, example: str) -> None:
        count, first = self.notes.get(remark, (0, example))
        self.notes[remark] = count + 1, first

    def accepts(self, language: str | None) -> bool:
        code = (language or "").strip().lower()[:2]
        return code in (*_UNSTATED_LANGUAGES, self.settings.language) or self.settings.language == "any"

    def choose(self, languages: list[str | None], own: str | None = None) -> int | None:
        """Which version of a text to take: the wanted language, else one whose language is not stated."""
        wanted = self.settings.language
        ranked = [(own or "").lower()[:2] if wanted == "any" else wanted, *_UNSTATED_LANGUAGES]
        codes = [(language or own or "").lower()[:2] for language in languages]
        best = next((codes.index(code) for code in ranked if code in codes), None)
        return 0 if best is None and codes and wanted == "any" else best

    def other_language(self, record: Record, found: str) -> Skip:
        detail = (
            f"its text is marked '{found.lower()}'; to keep it, pass --language {found.lower()[:2]} or any"
        )
        return Skip(record.source, f"no text in language '{self.settings.language}'", detail, record.id)

    def finish(self, record: Record, *, detailed: bool = False) -> Item:
        """Apply the rules that hold for every format. `detailed`: the description is already that part."""
        texts = record.texts
        if texts.get("claims"):
            texts["claims"] = without_cancelled(texts["claims"])
        if self.settings.description == "detailed" and texts.get("description") and not detailed:
            if (part := detailed_part(texts["description"])) is None:
                self.note("descriptions kept whole, since nothing marks their detailed part", record.source)
            texts["description"] = part or texts["description"]
        record.texts = {name: text for name, text in texts.items() if text}
        if record.main_ipc:
            record.ipc.insert(0, record.main_ipc)
        for symbol in filter(is_cpc_only, record.ipc):
            self.note("CPC-only symbols left out of IPC labels", f"{symbol} in {record.source}")
        record.ipc = [symbol for symbol in dict.fromkeys(record.ipc) if not is_cpc_only(symbol)]
        record.main_ipc = record.main_ipc if record.main_ipc in record.ipc else ""
        record.cpc = list(dict.fromkeys(record.cpc))
        record.links = [link for link in record.links if link]
        record.split = "test" if self.role == "test" else "" if self.settings.resplit else record.split
        return record

    def not_a_symbol(self, text: str, source: str) -> None:
        self.note("labels left out that are no CPC or IPC symbols", f"{text.strip()[:40]!r} in {source}")
