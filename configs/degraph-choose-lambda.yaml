# Train at the paper's lambda, then predict with the one that the validation rows favour.
model:
  name: degraph
  choose_graph_weight: true
