"""Token frequencies in one pass, with no sorting."""

import numpy as np
from numpy.typing import NDArray

from dist_textgraph.kernels.cpu.jit import jit_serial


@jit_serial
def count_token_frequencies(
    ids: NDArray[np.int32], offsets: NDArray[np.int32], vocabulary_size: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each token's number of occurrences and of documents.

    Document d has the tokens `ids[offsets[d]:offsets[d + 1]]`.
    """
    counts = np.zeros(vocabulary_size, np.int64)
    document_counts = np.zeros(vocabulary_size, np.int64)
    last_documents = np.full(vocabulary_size, -1, np.int32)
    for document in range(len(offsets) - 1):
        for token_id in ids[offsets[document] : offsets[document + 1]]:
            counts[token_id] += 1
            document_counts[token_id] += last_documents[token_id] != document
            last_documents[token_id] = document
    return counts, document_counts
