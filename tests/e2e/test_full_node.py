"""A conditional write that fails on a full node run with -M leaves the existing item in place.

memcached's `ms` deletes the item after any allocation failure, whatever its mode, whereas the text
and binary commands delete it only for a set. Each test checks plain memcached first.
"""

import pytest
from support import Op, make_config

VALUE = bytes(2000)
OUT_OF_MEMORY = b"SERVER_ERROR out of memory storing object"
OUT_OF_MEMORY_STATUS = 0x82


def start_full_servers(env, key):
    """Returns a memcached and a sidecar, each with `key` set to "held" and no memory for VALUE."""
    reference, node = env.start_nodes(2, "-M", "-m", "2")
    sidecar = env.start_sidecar(make_config([node]))
    for server, storage_node in ((reference, reference), (sidecar, node)):
        assert server.connect().binary_set(key, "held").status == 0
        direct_client = storage_node.connect()
        replies = (direct_client.set(f"{index:06}", VALUE) for index in range(10_000))
        assert next(reply for reply in replies if reply != b"STORED") == OUT_OF_MEMORY
    return reference, sidecar


@pytest.mark.parametrize("key", ["lock:a", "lock a"])
@pytest.mark.parametrize("command", ["ADD", "REPLACE", "APPEND", "PREPEND"])
def test_item_survives_failed_binary_write(env, command, key):
    extras = bytes(8) if command in ("ADD", "REPLACE") else b""
    for server in start_full_servers(env, key):
        client = server.connect()
        assert client.execute_binary(Op[command], key, VALUE, extras).status == OUT_OF_MEMORY_STATUS
        reply = client.execute_binary(Op.GET, key)
        assert (reply.status, reply.value) == (0, b"held"), server.name


@pytest.mark.parametrize("command", ["add", "replace", "append", "prepend"])
def test_item_survives_failed_text_write(env, command):
    for server in start_full_servers(env, "lock:a"):
        client = server.connect()
        assert client.store(command, "lock:a", VALUE) == OUT_OF_MEMORY
        assert client.get("lock:a") == b"held", server.name
