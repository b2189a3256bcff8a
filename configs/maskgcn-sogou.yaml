# MaskGCN with the mask rates that its paper found best on Sogou.
model:
  name: maskgcn
  masked_graphs: 0.3
  masked_edges: 0.6
