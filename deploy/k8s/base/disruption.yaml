# Two of the three servers make a quorum.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: planner
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: planner}
---
# An evicted worker or judge hands its jobs back, so these only keep a run moving.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 25%
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: judge
spec:
  maxUnavailable: 25%
  selector:
    matchLabels: {app.kubernetes.io/component: judge}
