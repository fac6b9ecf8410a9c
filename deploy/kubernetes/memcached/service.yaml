apiVersion: v1
kind: Service
metadata:
  name: memcached
spec:
  clusterIP: None
  # A restarting pod stays in DNS. The sidecars run their own health checks.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: memcached}
  ports:
    - {name: memcache, port: 11211} # Only a named port gets SRV records.
