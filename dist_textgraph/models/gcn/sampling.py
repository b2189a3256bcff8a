"""Neighbor sampling for a mini-batch: sparse blocks whose expected values are blocks of A."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from dist_textgraph.graph.sampler_layout import NodeIds, SamplerGraphLayout
from dist_textgraph.kernels.cpu.csr import compact_columns, create_csr_view, filter_entries
from dist_textgraph.training.graph_sampler import ALL_EDGES, NeighborSampler


@dataclass(frozen=True)
class SampledSubgraph:
    first_layer: csr_array
    """The first layer's block. It multiplies W_0, so it has a column for every sampler id."""

    later_layers: list[tuple[csr_array, NodeIds]]
    """Each later block, and the canonical ids of its columns: the previous block's rows."""


def sample_subgraph(
    sampler: NeighborSampler,
    layout: SamplerGraphLayout,
    seeds: NodeIds,
    layer_count: int,
    fanout: int,
) -> SampledSubgraph:
    """Sample from the last layer to the first. The `seeds` documents keep all their words."""
    rows = _sample_rows(sampler, layout, layout.to_sampler_ids(seeds), ALL_EDGES, fanout)
    later_layers = []
    for _ in range(layer_count - 1):
        sources, block = compact_columns(rows)
        later_layers.append((block, layout.to_canonical_ids(sources)))
        rows = _sample_rows(sampler, layout, sources, fanout, fanout)
    return SampledSubgraph(rows, later_layers[::-1])


def _sample_rows(
    sampler: NeighborSampler,
    layout: SamplerGraphLayout,
    nodes: NodeIds,
    fanout: int,
    name_fanout: int,
) -> csr_array:
    """Return an estimate of A[nodes]. Self-loops and edges to name words are always included."""
    required_edges = sampler.sample_neighbors(layout.get_companion_ids(nodes), ALL_EDGES)
    terms = [sampler.sample_neighbors(nodes, fanout), required_edges]
    if layout.graph.name_word_count:
        is_name_edge = layout.is_name_word(required_edges.indices)
        name_edges = filter_entries(required_edges, is_name_edge)
        name_block = _sample_name_block(sampler, nodes, name_edges, name_fanout)
        terms[1:] = filter_entries(required_edges, ~is_name_edge), name_block
    # After interleaving, a node's rows are adjacent, and skipping offsets merges them into one.
    order = np.arange(len(terms) * len(nodes)).reshape(len(terms), len(nodes)).T.ravel()
    rows = vstack(terms, "csr")[order]
    offsets = rows.indptr[:: len(terms)].copy()
    return create_csr_view(rows.data, rows.indices, offsets, rows.shape[1])


def _sample_name_block(
    sampler: NeighborSampler, nodes: NodeIds, name_edges: csr_array, fanout: int
) -> csr_array:
    """Return an estimate of the name block's rows for `nodes`, without the diagonal.

    The path from a document through a name word to a document is linear, so it counts as one hop.
    """
    name_words, to_name_words = compact_columns(name_edges)
    documents, to_documents = compact_columns(sampler.sample_neighbors(name_words, fanout))
    rows = to_name_words @ to_documents
    sources = documents[rows.indices].astype(np.int32)
    is_off_diagonal = sources != np.repeat(nodes, np.diff(rows.indptr))
    block = create_csr_view(rows.data, sources, rows.indptr, name_edges.shape[1])
    return filter_entries(block, is_off_diagonal)
