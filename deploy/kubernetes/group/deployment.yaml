apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-logit
spec:
  replicas: 3 # Workers beyond the number of partitions have nothing to read.
  # Each worker that comes or goes causes a rebalance. Let one settle before the next.
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      containers:
        - name: learner
          args: [run, --group, stream-logit]
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: stream-logit}
