apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: memcached
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: memcached}
  policyTypes: [Ingress, Egress] # With no egress rule, a node cannot open connections.
  ingress:
    - from:
        - podSelector:
            matchLabels: {mcsidecar: enabled}
      ports:
        - {port: 11211}
