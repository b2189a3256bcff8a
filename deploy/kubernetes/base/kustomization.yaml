# An overlay adds the entry point, the image and the ConfigMap `dist-textgraph`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rayjob.yaml
  - network.yaml
  - monitor.yaml
  - rules.yaml
configurations:
  - references.yaml
