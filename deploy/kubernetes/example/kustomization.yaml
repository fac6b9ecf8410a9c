# An app, the sidecar and the nodes: kubectl apply -k deploy/kubernetes/example
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mcsidecar-example
resources: [namespace.yaml, app.yaml, ../memcached]
components: [../sidecar]
images:
  - {name: mcsidecar, newName: registry.example/mcsidecar} # Your image registry.
