"""The Compose example, as Compose reads it."""

import json
import shutil
import subprocess

from support import ROOT, wait_until
from support.admin import AdminPort
from support.cluster_helpers import populate_keys


def test_sidecar_runs_with_compose_command(env, host):
    command = ["docker-compose", "-f", ROOT / "deploy/compose/compose.yaml", "config"]
    services = json.loads(subprocess.check_output([*command, "--format=json"]))["services"]
    service = services["sidecar"]
    assert (ROOT / service["build"]["context"] / service["build"]["dockerfile"]).is_file()

    nodes = host.start_nodes(service["depends_on"], services["cache-0"]["command"])
    host.start_dns(nodes, "options ndots:0\n")
    (volume,) = service["volumes"]
    shutil.copytree(volume["source"], host.root / volume["target"][1:], dirs_exist_ok=True)
    sidecar = host.start_sidecar(service["command"])

    subprocess.run([*host.chroot_command, *service["healthcheck"]["test"][1:]], check=True)
    keys = populate_keys(env.connect(sidecar.address), "key", 100)
    assert all(node.get_many(keys) for node in nodes)
    admin = AdminPort(f"127.0.0.1:{service['ports'][0]['target']}")
    wait_until(lambda: admin.scrape_metrics()("node_up") == 3)
    assert sidecar.stop() == 0
