apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: stream-logit-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
