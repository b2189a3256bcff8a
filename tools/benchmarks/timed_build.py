"""Time a build from text to the normalized adjacency, excluding imports as the peer does."""

import json
import sys
import tempfile
import time

import pandas  # noqa: F401  Arrow would otherwise import it during the timed section

from dist_textgraph.graph.partition import GraphPartition
from dist_textgraph.pipeline.build import build_graph

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        graph = build_graph({"model.name": "textgcn", "data.path": sys.argv[1]}, directory)
        edge_count = GraphPartition(graph).build_adjacency().nnz
        print(json.dumps({"build_s": time.perf_counter() - start_time, "edges": edge_count}))
