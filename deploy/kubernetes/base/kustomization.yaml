# What both deployments share. Apply ../single or ../group, not this folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, services.yaml]
labels:
  - pairs: {app.kubernetes.io/name: stream-logit}
    includeSelectors: true

# The image is in no public registry. Build it, push it, and name it here.
images:
  - {name: stream-logit, newName: registry.example.com/stream-logit, newTag: 0.1.0}

# Any option of `stream-logit run` can go here. A change restarts the pods.
configMapGenerator:
  - name: stream-logit
    literals:
      - STREAM_LOGIT_SOURCE=kafka://kafka:9092/events
      - STREAM_LOGIT_OUTPUT=kafka://kafka:9092/scores
      - STREAM_LOGIT_DEAD_LETTER=kafka://kafka:9092/dead-letters
      - STREAM_LOGIT_STATE=/var/lib/stream-logit/state
      - STREAM_LOGIT_PORT=8000
      - STREAM_LOGIT_LOG_FORMAT=json
