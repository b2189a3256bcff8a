# DGL's RPC unpickles any input, on ports chosen at run time, and Ray's token does not cover
# it. So the job's Ray pods reach each other on every port, and nothing else reaches a worker.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dist-textgraph
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/part-of: dist-textgraph
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/part-of: dist-textgraph
              ray.io/is-ray-node: "yes"
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dist-textgraph-head
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/part-of: dist-textgraph
      ray.io/node-type: head
  policyTypes: [Ingress]
  ingress:
    # Ray's job API: the submitter starts the job and follows its log; the operator polls it.
    - ports:
        - port: 8265
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/part-of: dist-textgraph
              app.kubernetes.io/component: submitter
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kuberay
          podSelector:
            matchLabels:
              app.kubernetes.io/component: kuberay-operator
    - ports:
        - port: 9400
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
          podSelector:
            matchLabels:
              app.kubernetes.io/name: prometheus
