# TextGCN on the sampled engine, which needs no refresh pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dist-textgraph
resources:
  - ../../base
images:
  - name: dist-textgraph
    newName: dist-textgraph
    newTag: cpu
configMapGenerator:
  - name: dist-textgraph
    files: [config.yaml]
patches:
  - path: job.yaml
    target: {kind: RayJob}
