data:
  path: s3://bucket/corpus/*.parquet
model:
  name: textgcn
train:
  engine: sampled
execution:
  workers: 2
  device: cpu
