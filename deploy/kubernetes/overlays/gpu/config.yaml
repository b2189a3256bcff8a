data:
  path: s3://bucket/corpus/*.parquet
model:
  name: degraph
encoder:
  name: microsoft/deberta-v3-base
refresh:
  mode: overlapped
  actors: 2
execution:
  workers: 2
  device: cuda
