# Workers and judges follow their queues, down to zero. Needs KEDA, in the namespace `keda`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nightcrew
resources:
  - ../../base
  - scaling.yaml
  - network.yaml
