# Adds the sidecar to every Deployment that has the label `mcsidecar: enabled`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configMapGenerator:
  - name: mcsidecar
    files: [config.yaml]
    # With a fixed name, an edit is reloaded in place and restarts no pod.
    options: {disableNameSuffixHash: true}

patches:
  - path: patch.yaml
    target: {kind: Deployment, labelSelector: mcsidecar=enabled}
