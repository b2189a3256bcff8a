# A retry resumes because --out is the same each time.
- op: add
  path: /spec/entrypoint
  value: >-
    python -m dist_textgraph.train --config /etc/dist-textgraph/config.yaml
    --out s3://bucket/runs/degraph
    --metrics-port 9400 --set execution.metrics_host=0.0.0.0

# Trainer pods: execution.workers in config.yaml.
- op: replace
  path: /spec/rayClusterSpec/workerGroupSpecs/0/replicas
  value: 2

# Refresh pods: refresh.actors in config.yaml.
- op: replace
  path: /spec/rayClusterSpec/workerGroupSpecs/1/replicas
  value: 2

# KubeRay declares to Ray the GPUs in a pod's limits.
- op: add
  path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/nvidia.com~1gpu
  value: 1
- op: add
  path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/tolerations
  value:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

# Keep this last: a worker may be scheduled on a pod of either group.
- op: copy
  from: /spec/rayClusterSpec/workerGroupSpecs/0/template
  path: /spec/rayClusterSpec/workerGroupSpecs/1/template
