# The baseline: the same encoder and schedule, with no graph.
model:
  name: degraph
  graph_weight: 0
