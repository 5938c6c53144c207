# What the three roles' Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-role
spec:
  template:
    metadata:
      labels: {app.kubernetes.io/name: nightcrew}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # --drain, and time to hand the jobs back.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nightcrew
          image: nightcrew
          env:
            - name: BUS
              value: nats://nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222
            - {name: NIGHTCREW_NATS_REPLICAS, value: "3"}
            - {name: NIGHTCREW_NATS_USER, value: crew}
            - name: NIGHTCREW_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: nats-passwords, key: crew}}
            - {name: NIGHTCREW_HOME, value: /state/nightcrew}
            - {name: HOME, value: /state}
          ports:
            - {name: metrics, containerPort: 9464}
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Commands can read /etc, /usr and /opt. Mount nothing private there.
          volumeMounts:
            - {name: models, mountPath: /config, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          configMap: {name: models}
        - name: state
          emptyDir: {}
        - name: tmp
          emptyDir: {}
