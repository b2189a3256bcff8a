# The paper's ablation: MaskGCN with every edge, in training too.
model:
  name: maskgcn
  masked_graphs: 0
