"""Build tasks over documents: tokenize a shard, select vocabularies, compute TF-IDF weights."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_textgraph.config.graph import GraphSettings
from dist_textgraph.config.text import TextSettings
from dist_textgraph.corpus.io.shuffle import read_bucket, write_buckets
from dist_textgraph.corpus.shards import Shard
from dist_textgraph.graph import name_edges, weights
from dist_textgraph.graph.stored_graph import TOKEN_KINDS, GraphDataPaths, StoredBlock, csr_to_arrow
from dist_textgraph.kernels.cpu.cooccurrence import WindowSpans, find_window_spans
from dist_textgraph.text import vocabulary
from dist_textgraph.text.batch_tokenizer import BatchTokenizer, get_full_text
from dist_textgraph.text.tokenized_documents import TokenizedDocuments
from dist_textgraph.text.tokenizer import TOKENIZERS, TokenizerVersion


@dataclass(frozen=True)
class ShardWeightsResult:
    """A stored document block, and its contribution to the corpus-wide sums."""

    block: StoredBlock
    name_totals: NDArray[np.float64]
    window_count: int = 0
    word_window_counts: NDArray[np.int64] | int = 0


def tokenize_shard(
    paths: GraphDataPaths,
    tokenizer_version: TokenizerVersion,
    size_limits: dict[str, int],
    bucket_count: int,
    shard: Shard,
) -> int:
    """Write the shard's tokens and hash-bucketed frequency tables, and return its word count.

    `size_limits` has the maximum vocabulary size of each token kind; 0 skips that kind.
    """
    rows = shard.read_rows()
    tokenizer = BatchTokenizer(rows, TOKENIZERS[tokenizer_version])
    rows = rows.select(["id", "label", "split"])
    if tokenizer_version > 1:
        rows = rows.append_column("text_hash", pa.array(tokenizer.hash_texts()))
    for kind in TOKEN_KINDS:
        tokens = (
            tokenizer.tokenize(kind)
            if size_limits[kind]
            else TokenizedDocuments.create_empty(len(rows))
        )
        rows = rows.append_column(kind, tokens.to_arrow())
        if size_limits[kind]:
            frequencies = vocabulary.count_frequencies(tokens)
            # Most phrases occur once, and counting those would take as much memory as the corpus.
            if kind == "phrases":
                frequencies = frequencies.filter(frequencies["documents"].to_numpy() > 1)
            write_buckets(
                paths.get_work_path(kind, shard.index), frequencies, "token", bucket_count
            )
    paths.get_work_path("tokens", shard.index).write_batches(rows)
    return len(rows["words"].values)


def select_candidate_tokens(
    paths: GraphDataPaths,
    settings: TextSettings,
    tokenizer_version: TokenizerVersion,
    size_limits: dict[str, int],
    shards: list[Shard],
    task: tuple[str, int],
) -> pa.RecordBatch:
    """Return the most frequent eligible tokens of `task`, a (token kind, bucket index) pair."""
    kind, bucket = task
    tokenizer = TOKENIZERS[tokenizer_version]
    frequency_paths = [paths.get_work_path(kind, shard.index) for shard in shards]
    table = vocabulary.merge_frequencies(read_bucket(frequency_paths, bucket))
    if kind == "words":
        table = vocabulary.filter_eligible_words(
            table, settings, tokenizer, sum(shard.row_count for shard in shards)
        )
    elif kind == "names":
        table = vocabulary.filter_eligible_names(table, settings, tokenizer)
    return vocabulary.select_most_frequent(table, size_limits[kind])


def compute_shard_weights(
    paths: GraphDataPaths, settings: GraphSettings, shard: Shard
) -> ShardWeightsResult:
    """Write the shard's document block and, if word edges are enabled, its window spans."""
    rows = paths.get_work_path("tokens", shard.index).read_batch()
    vocabularies = {kind: paths.get_vocabulary_path(kind).read_batch() for kind in TOKEN_KINDS}
    tokens = {
        kind: TokenizedDocuments.from_arrow(rows[kind]).restrict_to_vocabulary(
            vocabularies[kind]["token"]
        )
        for kind in TOKEN_KINDS
    }
    words = tokens["words"]
    edges = weights.compute_tf_idf(words.to_count_matrix(), vocabularies["words"]["idf"].to_numpy())
    name_vectors = name_edges.build_name_vectors(tokens["names"].to_count_matrix())
    columns = {name: rows[name] for name in rows.column_names if name not in TOKEN_KINDS} | {
        "degree": 1 + weights.sum_rows(edges),
        "words": csr_to_arrow(edges),
        "terms": csr_to_arrow(tokens["terms"].to_count_matrix()),
        "phrases": csr_to_arrow(tokens["phrases"].to_count_matrix()),
        "names": csr_to_arrow(name_vectors),
    }
    file_name = f"documents-{shard.index:05}.arrow"
    (paths.directory / file_name).write_batches(pa.record_batch(columns))
    block = StoredBlock(file=file_name, first_row=shard.first_row, rows=len(rows), edges=edges.nnz)
    name_totals = weights.sum_rows(name_vectors.T)
    if not settings.word_edges:
        return ShardWeightsResult(block, name_totals)

    offsets, word_count = words.offsets.astype(np.int64), len(words.vocabulary)
    earliest, latest, word_window_counts = find_window_spans(
        words.ids, offsets, word_count, settings.window
    )
    spans = WindowSpans(words.ids, earliest, latest)
    paths.get_work_path("spans", shard.index).write_batches(pa.record_batch(spans._asdict()))
    lengths = np.diff(offsets)
    window_count = np.maximum(lengths[lengths > 0] - settings.window + 1, 1).sum()
    return ShardWeightsResult(block, name_totals, int(window_count), word_window_counts)


def write_shard_texts(paths: GraphDataPaths, shard: Shard) -> None:
    """Store the shard's raw text with the graph."""
    paths.get_texts_path(shard.first_row).write_batches(
        pa.record_batch({"text": get_full_text(shard.read_rows())})
    )
