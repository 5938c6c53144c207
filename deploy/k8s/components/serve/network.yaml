# Beside what the policy `roles` allows. A visitor still needs the token, or a webhook's signature.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: serve
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: serve}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {nightcrew/visits: "true"}
      ports:
        - {port: 8642}
