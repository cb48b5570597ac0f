"""Bounds on what is read, all well above real patents. docs/prepare.md states them."""

from patray.corpus.record import Unreadable

MB = 1_000_000
RECORD_BYTES = 100 * MB
"""An XML document, a table row or a draft. The longest real descriptions have about 10 MB."""
IN_MEMORY_BYTES = 1_000 * MB
"""A file that cannot be streamed: a JSON array, or a zip, workbook or Parquet file inside an archive."""
XML_DEPTH = 256
ARCHIVE_DEPTH = 4
EXPANSION = 200
"""Unpacked over packed size. Patent XML reaches about 20."""
FREE_EXPANSION_BYTES = 250 * MB


def too_large(what: str, limit: int) -> Unreadable:
    return Unreadable("too large", f"{what} is over the limit of {limit // MB:,} MB")


class Expansion:
    """How many more bytes may be unpacked from one file on disk, through all its layers."""

    def __init__(self, packed: int) -> None:
        self.left = max(FREE_EXPANSION_BYTES, EXPANSION * packed)

    def check(self, size: int) -> None:
        if size > self.left:
            raise Unreadable(
                "archive expands too far",
                f"it unpacks to over {EXPANSION} times its size; if that is right, unpack it first",
            )

    def spend(self, size: int) -> None:
        self.check(size)
        self.left -= size
