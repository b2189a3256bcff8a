# Kustomize adds a hash to a ConfigMap's name, and must be told where a RayJob uses that name.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - kind: RayJob
        path: spec/rayClusterSpec/headGroupSpec/template/spec/volumes/configMap/name
