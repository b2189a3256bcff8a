# MaskGCN with the mask rates that its paper found best on Toutiao.
model:
  name: maskgcn
  masked_graphs: 0.4
  masked_edges: 0.3
