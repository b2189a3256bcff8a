"""The vocabulary and initial vectors of MaskGCN's table of characters and words."""

import logging
from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from dist_textgraph.config.model import TableSettings
from dist_textgraph.corpus.vectors import VectorBatch, read_vectors
from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.kernels.random import generate_uniform, make_key
from dist_textgraph.models.maskgcn.sentence_batch import (
    UNKNOWN_TOKEN_ID,
    split_words_and_characters,
)
from dist_textgraph.text import analyzers
from dist_textgraph.text.chunks import Analyzer
from dist_textgraph.text.normalization import normalize_text
from dist_textgraph.text.tokenized_documents import TokenizedDocuments
from dist_textgraph.text.vocabulary import (
    count_frequencies,
    merge_frequencies,
    select_most_frequent,
)

DEFAULT_STANDARD_DEVIATION = 0.25  # of a table with no pretrained vectors

log = logging.getLogger(__name__)


def count_tokens(
    sentence_chunks: Iterable[pa.RecordBatch], communicator: Communicator
) -> pa.RecordBatch:
    """Return the frequencies of characters and words in all workers' sentences. A collective."""
    token_sets = chain.from_iterable(map(split_words_and_characters, sentence_chunks))
    token_sets = chain([TokenizedDocuments.create_empty(0)], token_sets)
    local_counts = merge_frequencies(map(count_frequencies, token_sets))
    return merge_frequencies(communicator.all_to_all_rows([local_counts] * communicator.world_size))


def create_embedding_table(
    token_counts: pa.RecordBatch,
    settings: TableSettings,
    seed: int,
    normalize: Analyzer = normalize_text,
) -> tuple[pa.StringArray, Tensor]:
    """Return the tokens and their (tokens, width) initial vectors.

    `token_counts` are the training rows', so the table does not depend on any other text.
    """
    frequent = select_most_frequent(token_counts, settings.max_tokens)
    pretrained_tokens, pretrained_vectors = _read_pretrained_vectors(
        settings, frequent["token"], normalize
    )
    has_row = _is_character(frequent["token"]) | (
        frequent["count"].to_numpy() >= settings.min_count
    )
    unknown_token = pa.array([""])
    tokens = pa.concat_arrays([unknown_token, frequent["token"].filter(has_row), pretrained_tokens])
    tokens = tokens.unique()

    key, rows, width = make_key(seed, "table"), np.arange(len(tokens)), pretrained_vectors.shape[1]
    if settings.missing == "uniform":
        table = 0.5 + generate_uniform(key, rows, width, 0.5)
    else:
        has_vectors = len(pretrained_vectors) > 0
        deviation = float(pretrained_vectors.std()) if has_vectors else DEFAULT_STANDARD_DEVIATION
        table = generate_uniform(key, rows, width, deviation * 3**0.5)

    vector_indices = pc.index_in(tokens, pretrained_tokens).fill_null(-1).to_numpy()
    is_pretrained = vector_indices >= 0
    table[is_pretrained] = pretrained_vectors[vector_indices[is_pretrained]]
    table[UNKNOWN_TOKEN_ID] = 0
    if settings.missing == "mean":
        is_missing = ~is_pretrained & ~_is_character(tokens)
        table[is_missing] = _average_characters(tokens.filter(is_missing), tokens, table)
    return tokens, torch.from_numpy(table)


def _is_character(tokens: pa.StringArray) -> NDArray[np.bool_]:
    return pc.utf8_length(tokens).to_numpy() == 1


def _read_pretrained_vectors(
    settings: TableSettings, tokens: pa.StringArray, normalize: Analyzer
) -> VectorBatch:
    """Read the vectors of `tokens`, and of every character, since new text may contain it."""
    if not settings.vectors_path:
        return tokens[:0], np.empty((0, settings.width), np.float32)
    requested_tokens = set(tokens.to_pylist())

    def select_tokens(file_tokens: pa.StringArray) -> NDArray[np.bool_]:
        normalized = normalize(file_tokens).to_pylist()
        return np.array(
            [len(token) == 1 or token in requested_tokens for token in normalized], bool
        )

    batches = read_vectors(settings.vectors_path, select_tokens)
    token_chunks, vector_chunks = zip(*batches, strict=True)
    pretrained_tokens = normalize(pa.concat_arrays(token_chunks))
    if requested_tokens.isdisjoint(pretrained_tokens.to_pylist()):
        log.warning(
            "table.vectors_path=%s has no vector for any token of the training rows",
            settings.vectors_path,
        )
    return pretrained_tokens, np.concatenate(vector_chunks)


def _average_characters(
    words: pa.StringArray, tokens: pa.StringArray, table: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return the mean of each word's characters' rows of `table`."""
    characters = TokenizedDocuments.from_texts(
        words, normalize=lambda chunks: chunks
    ).apply_analyzer(analyzers.split_characters)
    characters = characters.restrict_to_vocabulary(tokens)
    token_ids, offsets = torch.tensor(characters.ids), torch.tensor(characters.offsets[:-1])
    return embedding_bag(token_ids, torch.from_numpy(table), offsets, mode="mean").numpy()
