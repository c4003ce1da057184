# Workers that share the partitions and learn one model. They recover it from Kafka, not from disk.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, disruption-budget.yaml]
patches:
  - path: deployment.yaml
