"""The training patents that share a new patent's most telling words."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from patray.classify.arrays import keep_largest, unit_rows

_TELLING_WORDS = 100
# A word lists only the patents in which it weighs most, so a search costs the same in any corpus.
_PATENTS_PER_WORD = 1000


@dataclass(frozen=True)
class Evidence:
    postings: sparse.csr_array
    """[words, training patents]"""

    @staticmethod
    def fit(batches: Iterable[sparse.csr_array]) -> "Evidence":
        """From the training patents' TF-IDF vectors, in order."""

        def merge(parts: list[sparse.csr_array]) -> sparse.csr_array:
            return keep_largest(sparse.hstack(parts, format="csr"), _PATENTS_PER_WORD)

        held: list[sparse.csr_array] = []
        for words in batches:
            held.append(_telling(words).T)
            # Merging only when the new entries outnumber the old keeps the whole cost linear.
            if sum(part.nnz for part in held) > 2 * held[0].nnz:
                held = [merge(held)]
        return Evidence(merge(held))

    def nearest(self, words: sparse.csr_array, count: int) -> list[list[tuple[int, float]]]:
        """For each patent, up to `count` training rows with their cosine similarity, best first."""
        similarities = _telling(words) @ self.postings
        found = []
        for start, stop in zip(similarities.indptr[:-1], similarities.indptr[1:], strict=True):
            values = similarities.data[start:stop]
            best = np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))
            best = best[np.argsort(-values[best], kind="stable")]
            found.append(
                list(zip(similarities.indices[start + best].tolist(), values[best].tolist(), strict=True))
            )
        return found


def _telling(words: sparse.csr_array) -> sparse.csr_array:
    return unit_rows(keep_largest(words, _TELLING_WORDS))
