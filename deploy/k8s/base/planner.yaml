# role.yaml adds what every role has.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: planner
spec:
  # Either takes over the runs of the other.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: planner}
  template:
    metadata:
      labels: {app.kubernetes.io/component: planner}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: planner}
      containers:
        - name: nightcrew
          args:
            - planner
            - --nats=$(BUS)
            - --slots=4
            - --drain=60
            - --models=/config/models.toml
            - --least-sandbox=landlock
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
          envFrom:
            # Missions without models need no key.
            - secretRef: {name: planner-keys, optional: true}
            # What missions may name in repo.setup_env.
            - secretRef: {name: setup-keys, optional: true}
          resources:
            requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 2Gi}
            limits: {cpu: "2", memory: 4Gi, ephemeral-storage: 20Gi}
