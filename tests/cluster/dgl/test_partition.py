import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from dist_textgraph.cluster.dgl import shim
from dist_textgraph.cluster.dgl.partition import InEdgeBlock, PartitionBook, write_partition
from tests.support.served_graph import build_test_adjacency

pytestmark = pytest.mark.cluster


def describe_partition(config, partition_index, weight_key):
    """Return a partition's inner nodes, halo and weighted in-edges, by global id."""
    dgl = shim.import_dgl()
    graph, _, edge_data, book, *_ = dgl.distributed.load_partition(str(config), partition_index)
    ids, inner = graph.ndata[dgl.NID], graph.ndata["inner_node"].bool()
    graph = graph.formats(["coo", "csc"])
    sources, targets, edges = (
        array.long() for array in graph.in_edges(graph.nodes()[inner], "all")
    )
    weights = edge_data[f"_N:_E:_N/{weight_key}"][
        book.eid2localeid(graph.edata[dgl.EID][edges], partition_index)
    ]
    shape = (book.partid2nids(book.num_partitions() - 1)[-1].item() + 1,) * 2
    return {
        "sizes": book.metadata(),
        "inner": ids[inner].tolist(),
        "halo": set(ids[~inner].tolist()) - {-1},
        "edges": csr_array((weights, (ids[targets], ids[sources])), shape).toarray().tolist(),
        "types": {name: data.dtype for name, data in {**graph.ndata, **graph.edata}.items()},
    }


def test_partitions_equal_those_of_partition_graph(tmp_path):
    dgl = shim.import_dgl()
    edges = build_test_adjacency().tocoo()
    graph = dgl.graph((edges.col.astype(np.int64), edges.row.astype(np.int64)))
    graph.edata["weight"] = torch.from_numpy(edges.data)
    order, _ = dgl.distributed.partition_graph(
        graph, "oracle", 3, str(tmp_path), part_method="random", return_mapping=True
    )
    expected = [
        describe_partition(tmp_path / "oracle.json", partition_index, "weight")
        for partition_index in range(3)
    ]

    renumbered = build_test_adjacency()[order.numpy()][:, order.numpy()]
    blocks = [
        InEdgeBlock.from_csr_blocks([renumbered[partition["inner"]]]) for partition in expected
    ]
    book = PartitionBook.from_sizes("actual", [block.size for block in blocks])
    for partition_index, block in enumerate(blocks):
        actual = describe_partition(
            write_partition(tmp_path, book, partition_index, block),
            partition_index,
            book.weight_key,
        )
        assert actual.pop("types").items() <= expected[partition_index].pop("types").items()
        assert actual == expected[partition_index]
