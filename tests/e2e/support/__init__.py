"""End-to-end test support. The `env` fixture starts servers, and stops them after the test.

    def test_example(env):
        nodes = env.start_nodes(3)
        sidecar = env.start_sidecar(make_config(nodes, routes=[{"prefix": "hot:", "copies": 3}]))
        client = sidecar.connect()
        assert client.set("hot:a", "1") == b"STORED"
        wait_until(lambda: len(find_nodes_with_key(nodes, "hot:a~mcs~c1")) == 1)
"""

from .client import Client, Item, Op, Packet, encode_packet, to_bytes
from .cluster_helpers import find_nodes_with_key, make_replica_key
from .concurrency import run_in_background, run_in_parallel, wait_until
from .environment import Environment, make_config, make_pool
from .fault_proxy import FaultProxy
from .servers import BINARY, ROOT, SANITIZED, Endpoint, Node, Sidecar

__all__ = [
    "BINARY",
    "ROOT",
    "SANITIZED",
    "Client",
    "Endpoint",
    "Environment",
    "FaultProxy",
    "Item",
    "Node",
    "Op",
    "Packet",
    "Sidecar",
    "encode_packet",
    "find_nodes_with_key",
    "make_config",
    "make_pool",
    "make_replica_key",
    "run_in_background",
    "run_in_parallel",
    "to_bytes",
    "wait_until",
]
