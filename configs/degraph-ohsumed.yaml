# DeGraph-Net on Ohsumed. With 23 classes and few labels, the encoder needs a longer warm-up.
model:
  name: degraph
encoder:
  warmup_epochs: 8
train:
  epochs: 14
