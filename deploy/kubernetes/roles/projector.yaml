apiVersion: apps/v1
kind: Deployment
metadata:
  name: headrace-projector
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: headrace
      app.kubernetes.io/component: projector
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
          args: [projector]
          # The limit leaves room for a large event, which can take 200 MB to decode.
          resources:
            requests: {cpu: 300m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: headrace-projector
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # or an outage of Kafka would block every drain
  selector:
    matchLabels:
      app.kubernetes.io/name: headrace
      app.kubernetes.io/component: projector
