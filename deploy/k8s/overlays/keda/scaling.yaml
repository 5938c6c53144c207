# KEDA counts the jobs that wait and the jobs that are held, so a queue is idle only once its last
# job is done. Each lagThreshold is one pod's slots for that queue.
#
# The endpoint must be the headless Service: KEDA puts a server's name in front of it to ask the
# consumer's leader.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef: {name: worker}
  minReplicaCount: 0
  maxReplicaCount: 50
  pollingInterval: 5
  cooldownPeriod: 300
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Kubernetes does not know which pods are idle, so it may stop a busy one. Do that rarely.
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - {type: Percent, value: 25, periodSeconds: 60}
  triggers:
    - type: nats-jetstream
      name: work
      metadata:
        natsServerMonitoringEndpoint: nats.nightcrew.svc:8222
        account: NIGHTCREW
        stream: NIGHTCREW_JOBS
        consumer: work
        lagThreshold: "16"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: judge
spec:
  scaleTargetRef: {name: judge}
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 5
  cooldownPeriod: 300
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Kubernetes does not know which pods are idle, so it may stop a busy one. Do that rarely.
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - {type: Percent, value: 25, periodSeconds: 60}
  triggers:
    - type: nats-jetstream
      name: judge
      metadata:
        natsServerMonitoringEndpoint: nats.nightcrew.svc:8222
        account: NIGHTCREW
        stream: NIGHTCREW_JOBS
        consumer: judge
        lagThreshold: "4"
    # A judge has a quarter as many slots again for gates.
    - type: nats-jetstream
      name: gate
      metadata:
        natsServerMonitoringEndpoint: nats.nightcrew.svc:8222
        account: NIGHTCREW
        stream: NIGHTCREW_JOBS
        consumer: gate
        lagThreshold: "1"
