apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: memcached
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: memcached}
