# role.yaml adds what every role has.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  # No `replicas`, so that applying this again does not undo `kubectl scale` or an autoscaler.
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: nightcrew
          args:
            - worker
            - --nats=$(BUS)
            - --slots=16
            - --drain=60
            - --models=/config/models.toml
            - --least-sandbox=landlock
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
          envFrom:
            # Missions without models need no key.
            - secretRef: {name: worker-keys, optional: true}
            # What missions may name in repo.setup_env.
            - secretRef: {name: setup-keys, optional: true}
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 5Gi}
            limits: {cpu: "4", memory: 8Gi, ephemeral-storage: 20Gi}
