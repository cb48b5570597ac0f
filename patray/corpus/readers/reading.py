"""What every reader is given: a file's bytes, and the choices that apply to all formats."""

import io
import posixpath
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, TypeVar

import chardet

from patray.corpus import limits
from patray.corpus.record import Item, Record, Role, Skip, Unreadable
from patray.corpus.settings import PrepareSettings
from patray.corpus.text import detailed_part, without_cancelled
from patray.taxonomy.symbols import is_cpc_only

Value = TypeVar("Value")

BLOCK_BYTES = 1 << 20
_SAMPLE_BYTES = 1 << 22
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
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


def blocks_of(stream: Any) -> Iterator[bytes]:
    # `read` would drop what it had gathered when it meets damage.
    return iter(lambda: stream.read1(BLOCK_BYTES), b"")


def peek(items: Iterable[Value], enough: Callable[[Value], bool]) -> tuple[list[Value], Iterator[Value]]:
    """The first items, until one is `enough`, and all items. An early error is raised in its turn."""
    first: list[Value] = []
    rest = iter(items)

    def failing(error: Exception) -> Iterator[Value]:
        yield from first
        raise error

    try:
        for item in rest:
            first.append(item)
            if enough(item):
                break
    except Exception as error:
        if not first:
            raise
        return first, failing(error)
    return first, chain(first, rest)


def adds_up_to(total: int) -> Callable[[Sized], bool]:
    """For `peek`: true once the lengths of the items reach `total`."""

    def enough(item: Sized) -> bool:
        nonlocal total
        total -= len(item)
        return total <= 0

    return enough


def decoded(text: str) -> str:
    """Text from `Source.text`, unless some of its bytes did not decode."""
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise Unreadable("undecodable text", "save the file as UTF-8, or pass --encoding")
    return text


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
        if self.stream.seekable():
            head = self.stream.read(size)
            self.stream.seek(0)
            return head
        first, blocks = peek(blocks_of(self.stream), adds_up_to(size))
        self.stream = stream_of(blocks)
        return b"".join(first)[:size]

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

    def text(self, encoding: str | None) -> io.TextIOWrapper:
        """The file as text. Bytes that do not decode become lone surrogates, and cost only their record."""
        # Stray NULs and colour codes would make the sample look binary.
        sample = self.head(_SAMPLE_BYTES).translate(None, b"\0\x1b")
        found = (
            encoding
            or chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)["encoding"]
        )
        if not found:
            raise Unreadable("unknown format", "if this is text, name its encoding with --encoding")
        return io.TextIOWrapper(self.stream, found.replace("ascii", "utf-8"), "surrogateescape", newline="")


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
        """Whether to keep a record whose text is all in this language."""
        code = (language or "").strip().lower()[:2]
        wanted = self.settings.language
        return code in (*_UNSTATED_LANGUAGES, wanted) or wanted == "any" or self.predicting

    def choose_texts(
        self, versions: Mapping[str, list[tuple[str, Value]]], own: str, render: Callable[[Value], str]
    ) -> dict[str, str]:
        """Each field's text, from its versions with their languages. `own` is the document's language."""

        def texts_in(*languages: str | None) -> dict[str, str]:
            texts = {}
            for name, marked in versions.items():
                coded = [((language or own).lower()[:2], version) for language, version in marked]
                fitting = (v for wanted in languages for code, v in coded if wanted in (code, None))
                texts[name] = next(filter(None, map(render, fitting)), "")
            return texts

        if self.settings.language != "any":
            texts = texts_in(self.settings.language, *_UNSTATED_LANGUAGES)
            if any(texts.values()) or not self.predicting:
                return texts
        return texts_in(own.lower()[:2], None)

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
