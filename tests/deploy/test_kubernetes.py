"""The Kustomize example: admitted by a real API server, and its sidecar run as a kubelet would."""

import copy
import json
import secrets
import subprocess

import pytest
import yaml
from support import ROOT, wait_until
from support.admin import AdminPort
from support.cluster_helpers import populate_keys
from support.security import CertificateAuthority

POD_IP = "127.0.2.1"
NAMESPACE = "mcsidecar-example"


@pytest.fixture(scope="module")
def manifests():
    text = subprocess.check_output(["kustomize", "build", ROOT / "deploy/kubernetes/example"])
    return {item["kind"]: item for item in yaml.safe_load_all(text)}


@pytest.fixture
def kubectl(env, host):
    authority, token = CertificateAuthority(env), secrets.token_hex()
    identity = authority.issue_certificate()
    (env.directory / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    store, peers, api = env.reserve_address(), env.reserve_address(), env.reserve_address()
    etcd = [
        "etcd",
        f"--data-dir={env.directory}/etcd",
        f"--listen-client-urls=http://{store}",
        f"--advertise-client-urls=http://{store}",
        f"--listen-peer-urls=http://{peers}",
    ]
    host.start_server("etcd", store, etcd)
    server = [
        "kube-apiserver",
        f"--etcd-servers=http://{store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={api.split(':')[1]}",
        f"--tls-cert-file={identity['certificate_file']}",
        f"--tls-private-key-file={identity['key_file']}",
        f"--token-auth-file={env.directory}/tokens",
        "--service-account-issuer=https://127.0.0.1",
        f"--service-account-key-file={identity['certificate_file']}",
        f"--service-account-signing-key-file={identity['key_file']}",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    api_server = host.start_server("kube-apiserver", api, server)

    def run_kubectl(*arguments, items=()):
        command = [
            "kubectl",
            "--kubeconfig=/dev/null",
            f"--cache-dir={env.directory}/cache",
            f"--server=https://{api}",
            f"--certificate-authority={authority.file}",
            f"--token={token}",
            f"--namespace={NAMESPACE}",
            "--warnings-as-errors",
            *arguments,
        ]
        text = yaml.safe_dump_all(items)
        return subprocess.run(command, input=text, capture_output=True, text=True)

    def is_ready():
        assert api_server.process.poll() is None, api_server.read_log()[-2000:]
        return run_kubectl("get", "--raw=/readyz").stdout == "ok"

    wait_until(is_ready, timeout=120, interval=1)
    return run_kubectl


def make_pod(workload):
    template = copy.deepcopy(workload["spec"]["template"])
    template["metadata"]["name"] = workload["metadata"]["name"]
    return {"apiVersion": "v1", "kind": "Pod", **template}


def test_manifests_are_admitted_under_pod_security_restricted(kubectl, manifests):
    def apply_manifests(*items):
        return kubectl("apply", "--validate=strict", "--filename=-", items=items)

    result = apply_manifests(*manifests.values())
    assert result.returncode == 0, result.stderr

    # No controller runs, and the policy is enforced only on pods, so they are made here.
    assert kubectl("create", "serviceaccount", "default").returncode == 0
    insecure_pod = make_pod(manifests["Deployment"])
    del insecure_pod["spec"]["initContainers"][0]["securityContext"]
    assert 'violates PodSecurity "restricted' in apply_manifests(insecure_pod).stderr
    result = apply_manifests(make_pod(manifests["Deployment"]), make_pod(manifests["StatefulSet"]))
    assert result.returncode == 0, result.stderr

    def select_pods(selector):
        labels = ",".join(map("=".join, selector.items()))
        return kubectl("get", "pods", "--output=name", f"--selector={labels}").stdout.split()

    policy = manifests["NetworkPolicy"]["spec"]
    assert select_pods(policy["ingress"][0]["from"][0]["podSelector"]["matchLabels"]) == ["pod/app"]
    assert select_pods(policy["podSelector"]["matchLabels"]) == ["pod/memcached"]
    assert select_pods(manifests["Service"]["spec"]["selector"]) == ["pod/memcached"]


def publish_config_map(volume, version, files):
    """Writes a ConfigMap's files as the kubelet does."""
    (volume / version).mkdir()
    for name, text in files.items():
        (volume / version / name).write_text(text)
        if not (volume / name).is_symlink():
            (volume / name).symlink_to(f"..data/{name}")
    (volume / "..data_tmp").symlink_to(version)
    (volume / "..data_tmp").rename(volume / "..data")


def test_sidecar_runs_with_manifest_arguments_and_config(env, host, manifests):
    stateful_set, service = manifests["StatefulSet"], manifests["Service"]
    domain = f"{service['metadata']['name']}.{NAMESPACE}.svc.cluster.local"
    names = [
        f"{stateful_set['metadata']['name']}-{n}.{domain}"
        for n in range(stateful_set["spec"]["replicas"])
    ]
    nodes = host.start_nodes(
        names, stateful_set["spec"]["template"]["spec"]["containers"][0]["args"]
    )
    (port,) = service["spec"]["ports"]
    records = [f"--srv-host=_{port['name']}._tcp.{domain},{name},{port['port']}" for name in names]
    search = f"search {NAMESPACE}.svc.cluster.local svc.cluster.local cluster.local"
    host.start_dns(nodes, f"{search}\noptions ndots:5\n", records)

    (container,) = manifests["Deployment"]["spec"]["template"]["spec"]["initContainers"]
    volume = host.root / container["volumeMounts"][0]["mountPath"][1:]
    files = manifests["ConfigMap"]["data"]
    publish_config_map(volume, "..1", files)
    sidecar = host.start_sidecar(
        [argument.replace("$(POD_IP)", POD_IP) for argument in container["args"]]
    )
    for probe in ("startupProbe", "livenessProbe"):
        request = container[probe]["httpGet"]
        admin = AdminPort(f"{POD_IP}:{request['port']}")
        wait_until(lambda: admin.get_status_code(request["path"]) == 200)

    client = env.connect(sidecar.address)
    keys = populate_keys(client, "key", 100)
    assert all(node.get_many(keys) for node in nodes)
    publish_config_map(
        volume, "..2", {"config.yaml": files["config.yaml"] + "max_connections: 77\n"}
    )
    wait_until(lambda: client.get_stats()["max_connections"] == 77)
    assert len(client.get_many(keys)) == 100
    assert sidecar.stop() == 0
    assert {json.loads(line)["level"] for line in sidecar.read_log().splitlines()} == {"info"}
