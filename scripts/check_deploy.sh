#!/usr/bin/env bash
# Checks the manifests, the Compose file and the image as far as is possible with no container
# engine. Run it as root after `./dev test`, with kube-apiserver, etcd, kustomize, kubectl,
# docker-compose and dnsmasq on PATH. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

# In a network of their own, which has only loopback, the shipped ports can be used as they are.
exec unshare --net bash -ec '
  ip link set lo up
  PYTHONPATH=tests/e2e exec /usr/bin/python3 -m pytest -q tests/deploy "$@"' - "$@"
