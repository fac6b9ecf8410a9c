apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: memcached
spec:
  serviceName: memcached
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 60 # In a rolling restart, each node warms up before the next restarts.
  selector:
    matchLabels: {app.kubernetes.io/name: memcached}
  template:
    metadata:
      labels: {app.kubernetes.io/name: memcached}
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: memcached}
      containers:
        - name: memcached
          image: memcached:1.6-alpine
          args: [--memory-limit=1024, --conn-limit=4096, --threads=4]
          ports:
            - {name: memcache, containerPort: 11211}
          readinessProbe:
            tcpSocket: {port: memcache}
          resources:
            requests: {cpu: 500m, memory: 1280Mi}
            limits: {memory: 1280Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 11211
            runAsGroup: 11211
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
