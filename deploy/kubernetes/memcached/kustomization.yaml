# Three memcached nodes that only pods with the sidecar can reach.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, service.yaml, network-policy.yaml, disruption-budget.yaml]
