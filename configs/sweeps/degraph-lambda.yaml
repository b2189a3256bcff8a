# DeGraph-Net's study of lambda, from the encoder alone to the graph alone.
model:
  name: degraph
sweep:
  seeds: 3
  grid:
    model.graph_weight: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
