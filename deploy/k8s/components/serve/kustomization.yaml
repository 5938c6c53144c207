# The dashboard, and the missions in the ConfigMap `missions` on their schedules.
# docs/guides/kubernetes.md shows how to add it, and names the Secrets that it needs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - serve.yaml
  - network.yaml
  - disruption.yaml
