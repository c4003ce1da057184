apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-logit
spec:
  # A state folder serves one process, so the old pod must stop before the new one starts.
  replicas: 1
  strategy: {type: Recreate}
  template:
    spec:
      volumes:
        - name: state
          emptyDir: null
          persistentVolumeClaim: {claimName: stream-logit-state}
