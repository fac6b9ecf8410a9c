"""One get, store and delete interface per protocol, for tests that run in all three."""

import struct

from .client import Op


class TextClient:
    def __init__(self, client):
        self.client = client

    def get(self, key):
        return self.client.get(key)

    def store(self, command, key, value, ttl=0):
        """`command` is "set" or "add". Returns whether the value was stored."""
        reply = self.client.store(command, key, value, ttl)
        return {b"STORED": True, b"NOT_STORED": False}[reply]

    def delete(self, key):
        assert self.client.delete(key) in (b"DELETED", b"NOT_FOUND")


class GetsClient(TextClient):
    def get(self, key):
        item = self.client.gets(key)
        return item and item.value


class MetaClient(TextClient):
    def get(self, key):
        line, value = self.client.execute_meta(f"mg {key} v")
        assert line == (b"EN" if value is None else b"VA %d" % len(value))
        return value

    def store(self, command, key, value, ttl=0):
        mode = {"set": "S", "add": "E"}[command]
        reply = self.client.execute(f"ms {key} {len(value)} T{ttl} M{mode}", value)
        return {b"HD": True, b"NS": False}[reply]

    def delete(self, key):
        assert self.client.execute(f"md {key}") in (b"HD", b"NF")


class BinaryClient(TextClient):
    def get(self, key):
        reply = self.client.execute_binary(Op.GET, key)
        return {0: reply.value, 1: None}[reply.status]

    def store(self, command, key, value, ttl=0):
        reply = self.client.execute_binary(
            Op[command.upper()], key, value, struct.pack(">II", 0, ttl)
        )
        return {0: True, 2: False, 5: False}[reply.status]

    def delete(self, key):
        assert self.client.execute_binary(Op.DELETE, key).status in (0, 1)


PROTOCOLS = [TextClient, MetaClient, BinaryClient]
