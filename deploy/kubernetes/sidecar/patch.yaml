apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        mcsidecar: enabled # Selected by the nodes' NetworkPolicy.
    spec:
      initContainers:
        - name: mcsidecar
          image: mcsidecar:0.1.0
          restartPolicy: Always # Starts before the app, and stops after it.
          args:
            - --config=/etc/mcsidecar/config.yaml
            - --admin=$(POD_IP):9151 # For the kubelet and Prometheus. With IPv6: [$(POD_IP)]:9151
            - --admin=127.0.0.1:9151 # For kubectl port-forward.
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: mcsidecar-admin, containerPort: 9151}
          # No readiness probe: its failure would make the whole pod unready.
          startupProbe:
            httpGet: {path: /ready, port: 9151}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /live, port: 9151}
            timeoutSeconds: 5
          # No CPU limit: throttling would stall every request for up to 100 ms.
          resources:
            requests: {cpu: 100m, memory: 32Mi}
            limits: {memory: 192Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # Not a subPath, which would never be updated.
            - {name: mcsidecar-config, mountPath: /etc/mcsidecar, readOnly: true}
      volumes:
        - name: mcsidecar-config
          configMap: {name: mcsidecar}
