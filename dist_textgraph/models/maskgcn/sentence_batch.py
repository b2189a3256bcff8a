"""Parsed sentences as indices into MaskGCN's embedding table: in Arrow lists, and padded."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from dist_textgraph.runtime.transfer import copy_to_device
from dist_textgraph.text import analyzers
from dist_textgraph.text.tokenized_documents import TokenizedDocuments
from dist_textgraph.text.vocabulary_index import VocabularyIndex
from dist_textgraph.training.length_buckets import bucket_by_length

UNKNOWN_TOKEN_ID = 0
"""The row for padding and for tokens that the table lacks. It stays zero."""

CHARACTERS_PER_BATCH = {"cpu": 4096, "cuda": 131_072}


def split_words_and_characters(
    sentences: pa.RecordBatch,
) -> tuple[TokenizedDocuments, TokenizedDocuments]:
    words = TokenizedDocuments.from_token_lists(sentences["words"])
    return words, words.apply_analyzer(analyzers.split_characters)


def encode_sentences(sentences: pa.RecordBatch, vocabulary: VocabularyIndex) -> pa.RecordBatch:
    """Return list columns with the fields of `SentenceBatch`, unpadded and without its masks."""

    def find_token_ids(tokens: TokenizedDocuments) -> NDArray[np.int32]:
        return vocabulary.find_indices(tokens.vocabulary).clip(min=UNKNOWN_TOKEN_ID)[tokens.ids]

    words, characters = split_words_and_characters(sentences)
    word_indices = np.arange(len(words.ids)) - words.offsets[:-1].repeat(np.diff(words.offsets))
    word_lengths = pc.utf8_length(words.vocabulary).to_numpy()[words.ids]
    columns = {
        "characters": (characters.offsets, find_token_ids(characters)),
        "spans": (characters.offsets, word_indices.astype(np.int16).repeat(word_lengths)),
        "words": (words.offsets, find_token_ids(words)),
        "heads": (words.offsets, sentences["heads"].flatten()),
    }
    return pa.record_batch(
        {name: pa.LargeListArray.from_arrays(*column) for name, column in columns.items()}
    )


def get_character_counts(encoded_sentences: pa.RecordBatch) -> NDArray[np.int64]:
    return encoded_sentences["characters"].value_lengths().to_numpy()


class SentenceBatch(NamedTuple):
    """Each tensor is (documents, padded length). An empty text is one unknown character."""

    characters: Tensor
    spans: Tensor
    """The index of each character's word."""

    is_character: Tensor
    words: Tensor
    heads: Tensor
    """The index of each word's head in the dependency tree."""

    is_word: Tensor

    @classmethod
    def from_encoded(
        cls,
        encoded_sentences: pa.RecordBatch,
        device: str,
        round_length: Callable[[int], int] = int,
    ) -> "SentenceBatch":
        """Pad to `round_length` of the longest document, in characters and in words."""
        characters, spans, words, heads = encoded_sentences.columns[:4]
        arrays = [
            *_pad_columns([characters, spans], round_length),
            *_pad_columns([words, heads], round_length),
        ]
        return cls(*(copy_to_device(array, device) for array in arrays))


def _pad_columns(
    columns: list[pa.LargeListArray], round_length: Callable[[int], int]
) -> Iterator[NDArray[np.int64 | np.bool_]]:
    """Yield each of the equally long `columns` padded with zeros, then the mask of their tokens."""
    lengths = columns[0].value_lengths().to_numpy()
    is_token = np.arange(round_length(max(int(lengths.max()), 1))) < lengths[:, None]
    for column in columns:
        padded = np.zeros(is_token.shape, np.int64)
        padded[is_token] = column.flatten().to_numpy()
        yield padded
    is_token[:, 0] = True
    yield is_token


def iter_padded_batches(
    encoded_sentences: pa.RecordBatch, device: str
) -> Iterator[tuple[Tensor, SentenceBatch]]:
    """Yield all rows in batches of similar length, each with its row indices."""
    batch_characters = CHARACTERS_PER_BATCH[torch.device(device).type]
    for indices in bucket_by_length(get_character_counts(encoded_sentences), batch_characters):
        batch = SentenceBatch.from_encoded(encoded_sentences.take(indices), device)
        yield copy_to_device(indices, device), batch


def find_rows_with_known_characters(encoded: pa.RecordBatch) -> NDArray[np.bool_]:
    """Return which rows of `encode_sentences` have a character that is in the embedding table."""
    characters = encoded["characters"]
    is_known = characters.flatten().to_numpy() != UNKNOWN_TOKEN_ID
    row_indices = characters.value_parent_indices().to_numpy()
    return np.bincount(row_indices[is_known], minlength=len(encoded)) > 0
