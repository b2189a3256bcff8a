# Quick on a CPU: a small encoder embeds the corpus once, and only the two classifiers train.
model:
  name: degraph
encoder:
  name: sentence-transformers/all-MiniLM-L6-v2
  frozen: true
