"""Graceful shutdown on SIGTERM."""

import pytest
from support import make_config, wait_until


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.workers)])
def test_in_flight_requests_are_completed(env, workers):
    node = env.start_node()
    sidecar = env.start_sidecar(make_config([node], timeout="30s", workers=workers))
    idle_client, waiting_client, closed_client = clients = [sidecar.connect() for _ in range(3)]
    assert [client.set("key", "old") for client in clients] == [b"STORED"] * 3
    node.pause()
    waiting_client.send(b"set key 0 0 3\r\nnew\r\nget key\r\n")
    closed_client.send(b"set quiet 0 0 1 noreply\r\nx\r\n")
    closed_client.close()

    sidecar.process.terminate()
    assert idle_client.socket.recv(1) == b""
    node.resume()
    replies = [waiting_client.read_line() for _ in range(4)]
    assert replies == [b"STORED", b"VALUE key 0 3", b"new", b"END"]
    assert sidecar.process.wait(30) == 0
    assert node.get("quiet") == b"x"


def test_unread_requests_are_answered(env):
    node = env.start_node()
    sidecar = env.start_sidecar(make_config([node], timeout="30s"))
    clients = [sidecar.connect() for _ in range(800)]  # More than one iteration reads.
    assert {client.execute("version") for client in clients} == {b"VERSION 1.6.18"}
    sidecar.pause()
    for client in clients:
        client.send(b"get missing key\r\n")
    sidecar.process.terminate()
    sidecar.resume()
    assert {client.read_line() for client in clients} == {b"END"}
    assert sidecar.process.wait(30) == 0


def test_stalled_node_does_not_block_shutdown(env):
    node = env.start_node()
    sidecar = env.start_sidecar(make_config([node], timeout="10m"))
    client = sidecar.connect()
    client.set("key", "old")
    node.pause()
    client.send(b"get key\r\n")
    assert sidecar.stop() == 0


def test_second_signal_keeps_exit_status_zero(env):
    node = env.start_node()
    sidecar = env.start_sidecar(make_config([node], timeout="10m"))
    client = sidecar.connect()
    client.set("key", "old")
    node.pause()
    client.send(b"get key\r\n")
    sidecar.process.terminate()
    wait_until(lambda: "stopping" in sidecar.read_log())
    assert sidecar.stop() == 0
