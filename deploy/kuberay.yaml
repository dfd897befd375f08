# Greenline on KubeRay 1.6 or later. docs/cluster.md has the steps, and the secret `greenline-keys` that this needs.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: greenline
  annotations:
    ray.io/overwrite-container-cmd: "true" # greenline-node runs the `ray start` that KubeRay makes
spec:
  rayVersion: "2.61.0"
  authOptions: { mode: token }
  enableInTreeAutoscaling: true
  autoscalerOptions: { version: v2, idleTimeoutSeconds: 300 }
  headGroupSpec:
    rayStartParams: { num-cpus: "0" } # so that no command runs beside the service
    template:
      metadata:
        labels: { app.kubernetes.io/part-of: greenline-service }
      spec:
        containers:
          - name: head
            image: &image greenline:0.2.0
            command: [tini, --, greenline-node, head, --allow-host, greenline, --sandbox, require]
            envFrom:
              - secretRef: { name: greenline-keys } # KubeRay keeps Ray's token under the cluster's own name
            env:
              - { name: GREENLINE_BUS, value: "redis://:$(REDIS_PASSWORD)@greenline-redis:6379" }
              - { name: GREENLINE_MEMORY_MB, value: "4096" } # for one command
              - { name: NODE_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            ports:
              - { name: gcs-server, containerPort: 6379 }
              - { name: greenline, containerPort: 8765 }
            resources:
              requests: { cpu: "1", memory: 4Gi }
              limits: { cpu: "2", memory: 4Gi }
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          # Bubblewrap makes namespaces and mounts /proc. An unmasked /proc needs the pod's own user namespace.
          hostUsers: false
          automountServiceAccountToken: false
          containers:
            - name: worker
              image: *image
              command: [tini, --, greenline-node, worker]
              env:
                - { name: NODE_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
              securityContext:
                procMount: Unmasked
                seccompProfile: { type: Unconfined }
                appArmorProfile: { type: Unconfined }
              resources: # room for one command on each CPU at GREENLINE_MEMORY_MB, and for Ray and the agents
                requests: { cpu: "4", memory: 20Gi }
                limits: { cpu: "4", memory: 20Gi }
              volumeMounts:
                - { name: cache, mountPath: /cache }
          volumes:
            - { name: cache, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: greenline
spec:
  selector: { app.kubernetes.io/part-of: greenline-service }
  ports:
    - { name: http, port: 8765 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: greenline-redis
spec:
  serviceName: greenline-redis
  selector:
    matchLabels: &redis { app.kubernetes.io/name: greenline-redis }
  template:
    metadata:
      labels: *redis
    spec:
      containers:
        - name: redis
          image: redis:7.4
          args: [redis-server, --appendonly, "yes", --appendfsync, always, --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: greenline-keys, key: REDIS_PASSWORD } }
          readinessProbe:
            tcpSocket: { port: 6379 }
          resources:
            requests: { cpu: 250m, memory: 2Gi }
          volumeMounts:
            - { name: log, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: log }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: greenline-redis
spec:
  selector: { app.kubernetes.io/name: greenline-redis }
  ports:
    - { name: redis, port: 6379 }
