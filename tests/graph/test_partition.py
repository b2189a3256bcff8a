import numpy as np
import pytest

from dist_textgraph.graph.partition import GraphPartition
from tests.support.corpora import build_test_graph


@pytest.mark.parametrize("world_size", [2, 3, 400])
def test_partitions_sum_to_full_adjacency(tmp_path, tickets, world_size):
    graph = build_test_graph(tickets, tmp_path / "graph")
    expected = GraphPartition(graph).build_adjacency().toarray()
    actual = np.zeros_like(expected)
    for rank in range(world_size):
        partition = GraphPartition(graph, rank, world_size)
        node_ids = np.r_[: graph.word_count, partition.documents.node_ids]
        local_indices = np.r_[
            partition.round_robin_word_mapping.indices,
            world_size * partition.max_local_word_count + np.arange(len(partition.documents)),
        ]
        actual[np.ix_(node_ids, node_ids)] += partition.build_adjacency().toarray()[
            np.ix_(local_indices, local_indices)
        ]
    np.testing.assert_array_equal(actual, expected)
