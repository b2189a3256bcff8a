apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: dist-textgraph
spec:
  # The driver, on the head, serves the whole job's metrics.
  selector:
    matchLabels:
      app.kubernetes.io/part-of: dist-textgraph
      ray.io/node-type: head
  podMetricsEndpoints:
    - port: job-metrics
      interval: 10s  # an ended job waits 30 s for its last scrape
