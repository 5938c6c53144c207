# The base with a dashboard. The component goes with any other overlay in the same way.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nightcrew
resources:
  - ../../base
components:
  - ../../components/serve
