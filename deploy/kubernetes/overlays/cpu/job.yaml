# A retry resumes because --out is the same each time.
- op: add
  path: /spec/entrypoint
  value: >-
    python -m dist_textgraph.train --config /etc/dist-textgraph/config.yaml
    --out s3://bucket/runs/textgcn
    --metrics-port 9400 --set execution.metrics_host=0.0.0.0

# Trainer pods: execution.workers in config.yaml.
- op: replace
  path: /spec/rayClusterSpec/workerGroupSpecs/0/replicas
  value: 2
