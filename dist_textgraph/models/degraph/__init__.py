"""DeGraph-Net: a pretrained encoder and a GCN."""
