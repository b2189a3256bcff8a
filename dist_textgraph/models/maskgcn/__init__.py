"""MaskGCN: masked per-document graphs and a BiLSTM."""
