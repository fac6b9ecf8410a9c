"""A fault-injecting TCP proxy between a sidecar and a node.

One fault is active at a time, until `clear_fault` or the next fault. The node keeps its data.
"""

import socket
import struct
import threading
import time
from contextlib import suppress

from .client import connect
from .servers import Endpoint


class _ProxiedConnection:
    """One proxied connection: `downstream` faces the sidecar, and `upstream` the node."""

    def __init__(self, downstream, upstream):
        self.downstream, self.upstream = downstream, upstream
        self.is_blackholed = False
        self.is_closed = False
        self.forwarder_count = 2

    def shut_down(self, reset=False):
        self.is_closed = True
        with suppress(OSError):
            self.downstream.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0)
            )
            # SHUT_RD wakes the forwarding thread without sending a FIN before the RST.
            self.downstream.shutdown(socket.SHUT_RD if reset else socket.SHUT_RDWR)
        with suppress(OSError):
            self.upstream.shutdown(socket.SHUT_RDWR)


class FaultProxy(Endpoint):
    def __init__(self, address, node):
        super().__init__(address)
        self.node = node
        self.name = node.name
        self.connection_count = 0  # Accepted so far.
        self.forwarded_requests = bytearray()  # All bytes sent to the node.
        self.stalled_bytes = 0  # Currently buffered by a stall.
        self._changed = threading.Condition()
        self._fault = None
        self._delay = 0
        self._connections = set()
        self._listener = None
        self.clear_fault()

    def clear_fault(self):
        """Resumes normal forwarding. Stalled bytes are delivered late, as TCP would."""
        self._set_fault(None)

    def refuse_connections(self):
        """Closes every connection, discarding stalled bytes, and refuses new ones."""
        self._set_fault("refuse")

    def reset_connections(self):
        """Resets every connection, and each new one as soon as it is accepted."""
        self._set_fault("reset")

    def stall_traffic(self):
        """Accepts connections but forwards nothing in either direction."""
        self._set_fault("stall")

    def stall_replies(self):
        """Requests reach the node, but its replies are buffered."""
        self._set_fault("stall replies")

    def corrupt_replies(self):
        """Requests reach the node, but its replies are replaced with invalid bytes."""
        self._set_fault("corrupt")

    def delay_replies(self, seconds):
        """Sleeps for `seconds` before forwarding each read (at most 64 KiB) of reply bytes."""
        self._set_fault(None, seconds)

    def blackhole_connections(self):
        """Discards all further bytes on existing connections, like a firewall whose state for
        them has expired. New connections work."""
        with self._changed:
            for connection in self._connections:
                connection.is_blackholed = True

    def close_connections(self):
        """Closes existing connections, discarding stalled bytes. New connections are accepted."""
        with self._changed:
            for connection in self._connections:
                connection.shut_down()
            self._changed.notify_all()

    def close(self):
        super().close()
        self.refuse_connections()

    def _set_fault(self, fault, delay=0):
        with self._changed:
            self._fault, self._delay = fault, delay
            if fault == "refuse" and self._listener:
                self._listener.shutdown(socket.SHUT_RDWR)
                self._listener = None
            if fault != "refuse" and not self._listener:
                self._listener = socket.create_server(("127.0.0.1", self.port))
                threading.Thread(
                    target=self._accept_connections, args=[self._listener], daemon=True
                ).start()
            if fault in ("refuse", "reset"):
                for connection in self._connections:
                    connection.shut_down(reset=fault == "reset")
            self._changed.notify_all()

    def _accept_connections(self, listener):
        with listener, suppress(OSError):
            while True:
                self._open_upstream(listener.accept()[0])

    def _open_upstream(self, downstream):
        downstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            connection = _ProxiedConnection(downstream, connect(self.node.address))
        except OSError:
            downstream.close()
            return
        with self._changed:
            self.connection_count += 1
            self._connections.add(connection)
            if self._fault in ("refuse", "reset"):
                connection.shut_down(reset=True)
        for is_reply_direction in (False, True):
            threading.Thread(
                target=self._forward_bytes, args=[connection, is_reply_direction], daemon=True
            ).start()

    def _forward_bytes(self, connection, is_reply_direction):
        source, sink = (
            (connection.upstream, connection.downstream)
            if is_reply_direction
            else (connection.downstream, connection.upstream)
        )
        stalling_faults = ("stall", "stall replies") if is_reply_direction else ("stall",)
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if is_reply_direction and self._delay:
                    time.sleep(self._delay)
                with self._changed:
                    self.stalled_bytes += len(data)
                    self._changed.wait_for(
                        lambda: connection.is_closed or self._fault not in stalling_faults
                    )
                    self.stalled_bytes -= len(data)
                    if connection.is_closed:
                        break
                    if connection.is_blackholed:
                        continue
                    if not is_reply_direction:
                        self.forwarded_requests += data
                    elif self._fault == "corrupt":
                        data = b"\x00\xffnoise\r\n" * 3
                sink.sendall(data)
        with self._changed:
            if not connection.is_closed and not connection.is_blackholed:
                with suppress(OSError):
                    sink.shutdown(socket.SHUT_WR)
            connection.forwarder_count -= 1
            if not connection.forwarder_count:
                self._connections.remove(connection)
                connection.downstream.close()
                connection.upstream.close()
