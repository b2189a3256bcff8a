# DeGraph-Net, with one GPU for each worker and each refresh actor.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dist-textgraph
resources:
  - ../../base
images:
  - name: dist-textgraph
    newName: dist-textgraph
    newTag: cuda
configMapGenerator:
  - name: dist-textgraph
    files: [config.yaml]
patches:
  - path: job.yaml
    target: {kind: RayJob}
