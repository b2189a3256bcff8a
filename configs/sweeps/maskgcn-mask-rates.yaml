# MaskGCN's study of x1, the share of graphs that are masked, and x2, the share of their edges.
model:
  name: maskgcn
sweep:
  seeds: 3
  grid:
    model.masked_graphs: [0.1, 0.2, 0.3, 0.4, 0.5]
    model.masked_edges: [0.1, 0.3, 0.6]
