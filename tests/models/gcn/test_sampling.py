import numpy as np
import pytest

from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.graph.sampler_layout import SamplerGraphLayout
from dist_textgraph.models.gcn.sampling import sample_subgraph
from tests.support.corpora import build_dense_adjacency
from tests.support.sampler import ArraySampler


@pytest.mark.parametrize("world_size", [1, 3, 400])
def test_subgraph_with_all_edges_equals_adjacency(graph, world_size):
    layout = SamplerGraphLayout(graph, world_size)
    expected = build_dense_adjacency(GraphPartition(graph))
    nodes = np.arange(len(expected))
    sampler_ids = layout.to_sampler_ids(nodes)
    subgraph = sample_subgraph(ArraySampler(layout), layout, nodes, layer_count=1, fanout=-1)
    np.testing.assert_array_equal(layout.to_canonical_ids(sampler_ids), nodes)
    np.testing.assert_allclose(subgraph.first_layer[:, sampler_ids].toarray(), expected, atol=1e-7)


def test_subgraph_always_has_exact_self_loops(graph):
    layout, nodes = SamplerGraphLayout(graph, 2), graph.word_count + np.arange(300)
    subgraph = sample_subgraph(ArraySampler(layout), layout, nodes, layer_count=2, fanout=1)
    [(_, sources)] = subgraph.later_layers
    actual = subgraph.first_layer[:, layout.to_sampler_ids(sources)].diagonal()
    expected = build_dense_adjacency(GraphPartition(graph)).diagonal()[sources]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
