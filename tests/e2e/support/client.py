"""A low-level client for the text, meta and binary protocols, with no retries and no pooling.

Keys, values and commands may be str or bytes. Replies are bytes, without the final CR LF.
"""

import socket
import struct
from enum import IntEnum
from typing import NamedTuple

HEADER = struct.Struct(">BBHBBHIIQ")


class Op(IntEnum):
    GET = 0x00
    SET = 0x01
    ADD = 0x02
    REPLACE = 0x03
    DELETE = 0x04
    INCR = 0x05
    DECR = 0x06
    QUIT = 0x07
    FLUSH = 0x08
    GETQ = 0x09
    NOOP = 0x0A
    VERSION = 0x0B
    GETK = 0x0C
    GETKQ = 0x0D
    APPEND = 0x0E
    PREPEND = 0x0F
    STAT = 0x10
    SETQ = 0x11
    ADDQ = 0x12
    REPLACEQ = 0x13
    DELETEQ = 0x14
    INCRQ = 0x15
    DECRQ = 0x16
    QUITQ = 0x17
    FLUSHQ = 0x18
    APPENDQ = 0x19
    PREPENDQ = 0x1A
    TOUCH = 0x1C
    GAT = 0x1D
    GATQ = 0x1E
    SASL_LIST = 0x20
    GATK = 0x23
    GATKQ = 0x24


class Item(NamedTuple):
    key: bytes
    value: bytes
    flags: int
    cas: int | None


class Packet(NamedTuple):
    opcode: int
    status: int
    opaque: int
    cas: int
    extras: bytes
    key: bytes
    value: bytes


def to_bytes(text):
    return text if isinstance(text, bytes) else str(text).encode()


def encode_packet(opcode, key=b"", value=b"", extras=b"", cas=0, opaque=0):
    """Returns one binary request."""
    key, value = to_bytes(key), to_bytes(value)
    body = extras + key + value
    return HEADER.pack(0x80, opcode, len(key), len(extras), 0, 0, len(body), opaque, cas) + body


def connect(address, timeout=None):
    """Returns a socket connected to "HOST:PORT", "[HOST]:PORT" or "unix:PATH"."""
    if address.startswith("unix:"):
        family, target = socket.AF_UNIX, address.removeprefix("unix:")
    else:
        host, _, port = address.rpartition(":")
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        target = (host.strip("[]"), int(port))
    connection = socket.socket(family)
    try:
        connection.settimeout(timeout)
        connection.connect(target)
        if family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError:
        connection.close()
        raise
    return connection


class Client:
    def __init__(self, address, timeout=20.0):
        self.socket = connect(address, timeout)
        self._reader = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._reader.close()
        self.socket.close()

    # Bytes

    def send(self, data):
        self.socket.sendall(to_bytes(data))

    def half_close(self):
        self.socket.shutdown(socket.SHUT_WR)

    def read(self, size):
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionError(f"connection closed after {len(data)} of {size} bytes")
        return data

    def read_line(self):
        line = self._reader.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionError(f"expected a line ending in CR LF, received {line[:200]!r}")
        return line[:-2]

    def read_block(self, size):
        block = self.read(size + 2)
        assert block.endswith(b"\r\n")
        return block[:-2]

    def read_to_end(self):
        return self._reader.read()

    # Text

    def execute(self, line, body=None):
        """Sends a command and returns the first line of the reply."""
        self.send(to_bytes(line) + b"\r\n" + (b"" if body is None else to_bytes(body) + b"\r\n"))
        return self.read_line()

    def store(self, command, key, value, ttl=0, flags=0, cas=None):
        value = to_bytes(value)
        line = b"%s %s %d %d %d" % (to_bytes(command), to_bytes(key), flags, ttl, len(value))
        return self.execute(line if cas is None else b"%s %d" % (line, cas), value)

    def set(self, key, value, ttl=0, flags=0):
        return self.store("set", key, value, ttl, flags)

    def add(self, key, value, ttl=0, flags=0):
        return self.store("add", key, value, ttl, flags)

    def cas(self, key, value, cas_value):
        return self.store("cas", key, value, cas=cas_value)

    def delete(self, key):
        return self.execute(b"delete " + to_bytes(key))

    def read_items(self):
        """Returns the items of one retrieval reply; fails on an error line."""
        items = []
        while (line := self.read_line()) != b"END":
            assert line.startswith(b"VALUE "), line
            _, key, flags, size, *cas = line.split(b" ")
            value = self.read_block(int(size))
            items.append(Item(key, value, int(flags), int(cas[0]) if cas else None))
        return items

    def get_items(self, keys, command="get"):
        self.send(b" ".join(map(to_bytes, [command, *keys])) + b"\r\n")
        return self.read_items()

    def get(self, key):
        """Returns the value, or None on a miss."""
        items = self.get_items([key])
        return items[0].value if items else None

    def gets(self, key):
        """Returns the Item, or None on a miss."""
        items = self.get_items([key], "gets")
        return items[0] if items else None

    def get_many(self, keys):
        """Sends one multiget. Returns the hits, indexed by the elements of `keys`."""
        keys_by_bytes = {to_bytes(key): key for key in keys}
        return {keys_by_bytes[item.key]: item.value for item in self.get_items(keys)}

    def set_many(self, values, ttl=0):
        """Stores a small dictionary in one pipeline; fails unless everything is stored."""
        pairs = [(to_bytes(key), to_bytes(value)) for key, value in values.items()]
        self.send(b"".join(b"set %s 0 %d %d\r\n%s\r\n" % (k, ttl, len(v), v) for k, v in pairs))
        replies = {self.read_line() for _ in pairs}
        assert replies == {b"STORED"}, replies

    def get_stats(self, group=""):
        """Returns the fields of `stats GROUP`. Integer values are converted to int."""
        line = self.execute(f"stats {group}".strip())
        fields = {}
        while line != b"END":
            assert line.startswith(b"STAT "), line
            _, name, value = line.decode().split(" ", 2)
            fields[name] = int(value) if value.isdigit() else value
            line = self.read_line()
        return fields

    # Meta

    def execute_meta(self, line, body=None):
        """Returns the reply's first line, and its value or None."""
        reply = self.execute(line, body)
        return reply, self.read_block(int(reply.split()[1])) if reply.startswith(b"VA ") else None

    def get_ttl(self, key):
        """Returns the remaining TTL in seconds, -1 for no expiry, or None for a miss."""
        reply = self.execute(b"mg %s t" % to_bytes(key))
        return None if reply == b"EN" else int(reply.removeprefix(b"HD t"))

    # Binary

    def read_packet(self):
        magic, opcode, key, extras, _, status, size, opaque, cas = HEADER.unpack(self.read(24))
        assert magic == 0x81
        body, value = self.read(size), extras + key
        return Packet(opcode, status, opaque, cas, body[:extras], body[extras:value], body[value:])

    def execute_binary(self, *args, **kwargs):
        """Sends `encode_packet(...)` and returns the reply."""
        self.send(encode_packet(*args, **kwargs))
        return self.read_packet()

    def binary_set(self, key, value, ttl=0, flags=0, cas=0):
        return self.execute_binary(Op.SET, key, value, struct.pack(">II", flags, ttl), cas)
