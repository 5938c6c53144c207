apiVersion: v1
kind: Service
metadata:
  name: serve
spec:
  selector: {app.kubernetes.io/component: serve}
  ports:
    - {name: http, port: 8642, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  # Its log is on the bus, so a new pod takes over the windows of the last. More than one may run.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: serve}
  template:
    metadata:
      # By the first, the roles' NetworkPolicy and Prometheus take it in.
      labels: {app.kubernetes.io/name: nightcrew, app.kubernetes.io/component: serve}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Time for a window's process to stop, and for a notification that is on its way.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nightcrew
          image: nightcrew
          args:
            - serve
            - --nats=$(BUS)
            - --host=0.0.0.0
            - --port=8642
            - --allow-host=serve.nightcrew.svc
            - /missions
          envFrom:
            # What the missions name: a forge's token, channels' URLs, a webhook's secret.
            - secretRef: {name: serve-keys, optional: true}
          env:
            - name: BUS
              value: nats://nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222
            - {name: NIGHTCREW_NATS_REPLICAS, value: "3"}
            - {name: NIGHTCREW_NATS_USER, value: submitter}
            - name: NIGHTCREW_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: nats-passwords, key: submitter}}
            - name: NIGHTCREW_DASHBOARD_TOKEN
              valueFrom: {secretKeyRef: {name: dashboard, key: token}}
            - {name: NIGHTCREW_HOME, value: /state/nightcrew}
            - {name: HOME, value: /state}
            # git logs in over HTTPS with REPO_TOKEN from serve-keys, which is so in no file or URL.
            - {name: GIT_CONFIG_COUNT, value: "1"}
            - {name: GIT_CONFIG_KEY_0, value: credential.helper}
            - name: GIT_CONFIG_VALUE_0
              value: '!f() { echo username=oauth2; echo "password=$REPO_TOKEN"; }; f'
          ports:
            # The dashboard, webhooks, probes and /metrics share it.
            - {name: metrics, containerPort: 8642}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi, ephemeral-storage: 2Gi}
            limits: {cpu: "2", memory: 4Gi, ephemeral-storage: 20Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: missions, mountPath: /missions, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Without it there is only the dashboard.
        - name: missions
          configMap: {name: missions, optional: true}
        - name: state
          emptyDir: {}
        - name: tmp
          emptyDir: {}
