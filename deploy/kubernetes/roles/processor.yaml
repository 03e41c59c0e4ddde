apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: headrace-processor
spec:
  replicas: 3
  serviceName: headrace-processor
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: headrace
      app.kubernetes.io/component: processor
  template:
    metadata:
      labels: *labels
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: headrace
          image: headrace
          args: [processor]
          env:
            - name: HEADRACE_STATE_DIR
              value: /var/lib/headrace
          volumeMounts:
            - name: state
              mountPath: /var/lib/headrace
          # A processor uses one core at most. docs/performance.md gives its rate and its memory.
          resources:
            requests: {cpu: "1", memory: 768Mi}
            limits: {memory: 2Gi}
  # Losing a volume costs only a slower start.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: headrace-processor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # or an outage of Kafka would block every drain
  selector:
    matchLabels:
      app.kubernetes.io/name: headrace
      app.kubernetes.io/component: processor
---
apiVersion: v1
kind: Service
metadata:
  name: headrace-processor
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: headrace
    app.kubernetes.io/component: processor
  ports:
    - {name: monitor, port: 9464}
