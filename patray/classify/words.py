"""Texts as counts of hashed words, and the vocabulary that turns counts into TF-IDF vectors."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np
from scipy import sparse

from patray.classify.arrays import Floats, Integers, unit_rows

BUCKETS = 1 << 22
MOST_WORDS = 500_000

# Digits are mostly reference signs and claim numbers. Chinese and Japanese have no spaces to split at.
_WORD = re.compile(r"[^\W\d_]{2,}|[\u3040-\u30ff\u3400-\u9fff]")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
_ASCII_LETTERS = bytes(byte if chr(byte).isalpha() else 32 for byte in range(128)) + bytes(range(128, 256))
_SMALL_CORPUS = 1000


def count_words(texts: Sequence[str | None]) -> sparse.csr_array:
    """[texts, BUCKETS]. Hashing lets workers count before anyone knows the vocabulary."""
    rows = [_count(text or "") for text in texts]
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    buckets = np.fromiter((crc32(word) % BUCKETS for row in rows for word in row), np.int32, starts[-1])
    counts = np.fromiter((count for row in rows for count in row.values()), np.float32, starts[-1])
    matrix = sparse.csr_array((counts, buckets, starts), shape=(len(rows), BUCKETS))
    matrix.sum_duplicates()
    return matrix


def _count(text: str) -> dict[bytes, int]:
    # Splitting bytes is three times as fast as the pattern, which only the few other words then need.
    pieces = Counter(text.lower().encode(errors="replace").translate(_ASCII_LETTERS).split())
    words = {piece: count for piece, count in pieces.items() if len(piece) > 1 and piece.isascii()}
    for piece, count in pieces.items():
        if not piece.isascii():
            plain = _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", piece.decode()).lower())
            for word in map(str.encode, _WORD.findall(plain)):
                words[word] = words.get(word, 0) + count
    return words


@dataclass(frozen=True)
class Vocabulary:
    buckets: Integers
    """[words]"""
    idf: Floats
    """[words]"""

    @staticmethod
    def fit(counts: Iterable[sparse.csr_array]) -> "Vocabulary":
        """From the training patents, a batch at a time."""
        frequencies, patents = np.zeros(BUCKETS, np.int32), 0
        for batch in counts:
            np.add.at(frequencies, batch.indices, np.int32(1))
            patents += batch.shape[0]
        buckets = np.flatnonzero(frequencies >= (1 if patents < _SMALL_CORPUS else 2))
        buckets = np.sort(buckets[np.argsort(-frequencies[buckets], kind="stable")[:MOST_WORDS]])
        idf = np.log((patents + 2) / (frequencies[buckets] + 1))
        return Vocabulary(buckets.astype(np.int32), idf.astype(np.float32))

    def vectors(self, counts: sparse.csr_array) -> sparse.csr_array:
        """[texts, words], each of length 1 unless it has no known word."""
        known = self.known(counts)
        known.data = np.log1p(known.data) * self.idf[known.indices]
        return unit_rows(known)

    def known(self, counts: sparse.csr_array) -> sparse.csr_array:
        """The counts of known words, [texts, words]."""
        columns = self._columns[counts.indices]
        kept = columns >= 0
        starts = np.concatenate([[0], np.cumsum(kept)]).astype(np.int32)[counts.indptr]
        shape = (counts.shape[0], len(self.buckets))
        return sparse.csr_array((counts.data[kept], columns[kept], starts), shape=shape)

    @cached_property
    def _columns(self) -> Integers:
        columns = np.full(BUCKETS, -1, np.int32)
        columns[self.buckets] = np.arange(len(self.buckets))
        return columns
