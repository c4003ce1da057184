# One process that reads every partition. Its volume holds the only copy of the model.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, claim.yaml]
patches:
  - path: deployment.yaml
