# The dashboard and /predict, from workers that are ready.
apiVersion: v1
kind: Service
metadata:
  name: stream-logit
spec:
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# Resolves to every worker, ready or not, so that Prometheus still sees them in an outage.
apiVersion: v1
kind: Service
metadata:
  name: stream-logit-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 8000, targetPort: http}
