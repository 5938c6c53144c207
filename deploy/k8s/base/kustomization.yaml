# A fleet of a fixed size. docs/guides/kubernetes.md names the Secrets that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nightcrew
resources:
  - namespace.yaml
  - nats.yaml
  - planner.yaml
  - worker.yaml
  - judge.yaml
  - network.yaml
  - disruption.yaml
patches:
  - path: role.yaml
    target: {kind: Deployment}
configMapGenerator:
  - name: nats
    files: [nats.conf]
  - name: models
    files: [models.toml]
    # The roles read the file again when it changes, so an edit need not replace their pods.
    options: {disableNameSuffixHash: true}
