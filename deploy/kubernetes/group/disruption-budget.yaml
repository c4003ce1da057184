apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-logit
spec:
  maxUnavailable: 1
  # In a broker outage no worker is ready, which must not keep nodes from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: stream-logit}
