# Fits on one small node, such as kind or k3s on a laptop, with the image loaded as nightcrew:dev.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - {name: nightcrew, newTag: dev}
replicas:
  - {name: planner, count: 1}
patches:
  - target: {kind: Deployment|StatefulSet}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 100m, memory: 256Mi, ephemeral-storage: 256Mi}
  - target: {kind: StatefulSet}
    patch: |
      - op: replace
        path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage
        value: 2Gi
