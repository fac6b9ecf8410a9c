apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  labels:
    mcsidecar: enabled # The only change that a Deployment needs.
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: app}
  template:
    metadata:
      labels: {app.kubernetes.io/name: app}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while sleep 1; do
                printf 'set hello 0 60 5\r\nworld\r\nget hello\r\nquit\r\n' | nc 127.0.0.1 11211
              done
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
