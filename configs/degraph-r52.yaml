# DeGraph-Net on R52. Most of its 52 classes are rare, so the encoder needs a longer warm-up.
model:
  name: degraph
encoder:
  warmup_epochs: 5
train:
  epochs: 10
