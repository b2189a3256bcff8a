# MaskGCN with the mask rates that its paper found best on THUCNews.
model:
  name: maskgcn
  masked_graphs: 0.1
  masked_edges: 0.3
