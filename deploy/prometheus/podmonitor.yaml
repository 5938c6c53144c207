# For the Prometheus Operator, which adds the labels `namespace` and `pod` by itself. Add whatever
# label your Prometheus's podMonitorSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nightcrew
  namespace: nightcrew
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nightcrew}
  podMetricsEndpoints:
    - {port: metrics, path: /metrics, interval: 15s}
