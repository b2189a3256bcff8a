# DeGraph-Net on MR. Its one-sentence reviews keep their stop words and rare words.
model:
  name: degraph
text:
  stop_words: none
  min_count: 1
encoder:
  warmup_epochs: 1
train:
  epochs: 3
