"""Cutting a file of many XML documents in a row into single ones, from any offset.

A document runs from a known root's start tag to its end tag. Whatever precedes the root, the DOCTYPE
included, never reaches the parser, so no DTD is loaded and no entity can be defined.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from patray.corpus import limits

ROOT = re.compile(
    rb"<(us-patent-grant|us-patent-application|patent-document|ep-patent-document|sequence-cwu"
    rb"|patent-application-publication|PATDOC)[\s>/]"
)
_LONGEST_TAG = 40
_DECLARATION = re.compile(rb"<\?xml\s[^<>]{0,200}>")
_ENCODING = re.compile(rb"""<\?xml\s[^<>]{0,100}encoding\s*=\s*["']([\w.-]+)""")
_ELEMENT = re.compile(rb"<([A-Za-z_][\w:.-]*)")


@dataclass(frozen=True)
class Document:
    root: str
    offset: int
    data: bytes | None
    """None for one that is over the size limit, or whose root is not known."""
    encoding: str | None = None


def declared_encoding(prolog: bytes) -> str | None:
    found = _ENCODING.findall(prolog)
    return found[-1].decode() if found else None


def split_documents(
    blocks: Iterable[bytes], start: int = 0, stop: int | None = None, encoding: str | None = None
) -> Iterator[Document]:
    """The documents whose root starts in [start, stop), given the file's bytes from `start` on.

    Adjoining ranges yield each document exactly once. One that is cut short ends where the next begins.
    """
    for root, offset, data in _pieces(blocks, start, stop):
        if data is None:
            if root:
                yield Document(root, offset, None)
            continue
        end = 0
        if root:
            closing = data.rfind(f"</{root}".encode())
            end = (data.find(b">", closing) + 1 if closing >= 0 else 0) or len(data)
            yield Document(root, offset, data[:end], encoding)
        elif start:
            continue  # The rest of a document that belongs to the range before.
        # Documents of other kinds may lie between two known ones, or be all that there is.
        between = _DECLARATION.split(data[end:])
        for other in between[1:-1] if not root else between[1:]:
            if (element := _ELEMENT.search(other)) and (root or len(between) > 2):
                yield Document(element[1].decode(), offset + end, None)
        if _DECLARATION.search(data, end):
            encoding = declared_encoding(data[end:])


def _pieces(blocks: Iterable[bytes], start: int, stop: int | None) -> Iterator[tuple[str, int, bytes | None]]:
    """(root, offset, the bytes up to the next root). The first piece is what precedes any root."""
    root, offset = "", start
    held: list[bytes] = []
    carry, position = b"", start
    for block in blocks:
        data = carry + block
        taken = 0
        for tag in ROOT.finditer(data):
            if position + tag.start() == offset and root:
                continue  # Seen at the end of the block before.
            yield root, offset, _joined(held, data[taken : tag.start()], position + tag.start() - offset)
            root, offset, held, taken = tag[1].decode(), position + tag.start(), [], tag.start()
            if stop is not None and offset >= stop:
                return
        # A start tag may straddle two blocks.
        keep = max(taken, len(data) - _LONGEST_TAG)
        held.append(data[taken:keep])
        carry, position = data[keep:], position + keep
        if position - offset > limits.RECORD_BYTES:
            held.clear()
        if not root and start and stop is not None and position >= stop:
            return
    yield root, offset, _joined(held, carry, position + len(carry) - offset)


def _joined(held: list[bytes], last: bytes, size: int) -> bytes | None:
    return None if size > limits.RECORD_BYTES else b"".join([*held, last])
