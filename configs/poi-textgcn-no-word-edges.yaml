# The POI paper's TextGCN-WW, which is also POI GCN without its name edges.
model:
  name: textgcn
data:
  places: true
  test_share: 0.3
graph:
  word_edges: false
