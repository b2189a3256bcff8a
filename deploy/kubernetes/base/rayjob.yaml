apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dist-textgraph
spec:
  # The job itself recovers from lost workers. Other failures rerun the command on a new cluster.
  backoffLimit: 3
  shutdownAfterJobFinishes: true

  submitterPodTemplate:
    metadata:
      labels:
        app.kubernetes.io/part-of: dist-textgraph
        app.kubernetes.io/component: submitter
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: submitter
          image: dist-textgraph
          securityContext: &container-security
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "1", memory: 1Gi}

  rayClusterSpec:
    # KubeRay selects its probes by this, and rejects token authentication without it.
    rayVersion: 2.61.0
    authOptions:
      mode: token

    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the driver's node runs no workers
        # Data goes through storage, so a small object store suffices and leaves /dev/shm free.
        object-store-memory: &object-store "536870912"
      template:
        metadata:
          labels:
            app.kubernetes.io/part-of: dist-textgraph
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: *pod-security
          containers:
            - name: ray
              image: dist-textgraph
              securityContext: *container-security
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: job-metrics, containerPort: 9400}  # KubeRay uses the name `metrics` for Ray
              env:
                # `ray job stop` would kill after 3 s, before the checkpoint is saved.
                - {name: RAY_JOB_STOP_WAIT_TIME_S, value: "120"}
              envFrom: &credentials
                - secretRef:
                    name: dist-textgraph-storage
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: shared-memory, mountPath: /dev/shm}
                - {name: config, mountPath: /etc/dist-textgraph, readOnly: true}
          volumes:
            - name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 1Gi}
            - name: config
              configMap:
                name: dist-textgraph

    # The job uses any pod with free resources, in either group, so the two groups share a template.
    workerGroupSpecs:
      - groupName: trainer
        replicas: 2
        minReplicas: 0
        maxReplicas: 1000
        rayStartParams:
          object-store-memory: *object-store
        template: &worker
          metadata:
            labels:
              app.kubernetes.io/part-of: dist-textgraph
          spec:
            # A new pod has an empty /dev/shm; a restarted container would find the old files.
            restartPolicy: Never
            automountServiceAccountToken: false
            securityContext: *pod-security
            containers:
              - name: ray
                image: dist-textgraph
                securityContext: *container-security
                envFrom: *credentials
                resources:
                  requests: {cpu: "6", memory: 24Gi}
                  limits: {cpu: "6", memory: 24Gi}
                volumeMounts:
                  - {name: shared-memory, mountPath: /dev/shm}
            volumes:
              # A graph server's edges are here, and count towards the memory limit.
              - name: shared-memory
                emptyDir: {medium: Memory, sizeLimit: 12Gi}
      - groupName: refresh
        replicas: 0
        minReplicas: 0
        maxReplicas: 1000
        rayStartParams:
          object-store-memory: *object-store
        template: *worker
