"""An independent decoder of the envelope in docs/stored-formats.md, and helpers for value tests."""

import base64
import random
import struct
import subprocess
from urllib.parse import unquote

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC

from .client import Client, Op, to_bytes
from .concurrency import wait_until

MARKER = bytes.fromhex("f56d63739e1bd487a60ce3b992fa8dc1")
COMPRESSED, ENCRYPTED, SPLIT = 1, 2, 4
SECRET = bytes(range(32))
MIB = 1 << 20


def make_random_bytes(size, seed=0):
    return random.Random(seed).randbytes(size)


def write_key_file(env, secret=SECRET):
    path = env.directory / f"key-{secret[0]}"
    path.write_bytes(base64.b64encode(secret) + b"\n")
    return str(path)


def derive_xaes_cipher(secret, nonce):
    """Returns the AES-256-GCM cipher that XAES-256-GCM derives from `secret` and `nonce[:12]`."""
    halves = []
    for half in (1, 2):
        mac = CMAC(AES(secret))
        mac.update(bytes([0, half]) + b"X\0" + nonce[:12])
        halves.append(mac.finalize())
    return AESGCM(b"".join(halves))


def decode_envelope(stored, key, flags=0, secret=SECRET):
    """Returns the transform flags, the value's size, and the decrypted, decompressed body."""
    assert stored[:17] == MARKER + b"\1"
    transform_flags, size, body_size = struct.unpack(">BII", stored[17:26])
    body = stored[26:]
    assert len(body) == body_size
    if transform_flags & ENCRYPTED:
        associated_data = stored[:26] + struct.pack(">I", flags) + to_bytes(key)
        body = derive_xaes_cipher(secret, body).decrypt(body[12:24], body[24:], associated_data)
    if transform_flags & COMPRESSED:
        body = subprocess.run(["zstd", "-d"], input=body, capture_output=True, check=True).stdout
    return transform_flags, size, body


def get_chunk_keys(stored, key):
    transform_flags, size, body = decode_envelope(stored, key)
    assert transform_flags & SPLIT
    (chunk_size,) = struct.unpack(">I", body[16:])
    return [f"{body[:16].hex()}.{index}~mcs~p0" for index in range(-(-size // chunk_size))]


def list_stored_keys(node):
    def dump_metadata():
        with Client(node.address) as client:
            client.send("lru_crawler metadump hash\r\n")
            text = b""
            while not text.endswith(b"\r\n"):  # Only the last line has a CR.
                text += client.read(1)
        return text.endswith(b"END\r\n") and text.decode()

    return [
        unquote(token[4:])
        for token in wait_until(dump_metadata).split()
        if token.startswith("key=")
    ]


class MultiProtocolClient:
    """A client whose `protocol` is "text", "meta" or "binary". Writes return True on success."""

    PROTOCOLS = ["text", "meta", "binary"]

    def __init__(self, endpoint, protocol):
        self.client = endpoint.connect()
        self.protocol = protocol

    def store(self, command, key, value, flags=0, ttl=0, cas=None):
        if self.protocol == "text":
            return (
                self.client.store("cas" if cas else command, key, value, ttl, flags, cas)
                == b"STORED"
            )
        if self.protocol == "meta":
            mode = "E" if command == "add" else command[0].upper()
            line = f"ms {key} {len(value)} M{mode} F{flags} T{ttl}" + (f" C{cas}" if cas else "")
            return self.client.execute(line, value) == b"HD"
        extras = b"" if command.endswith("pend") else struct.pack(">II", flags, ttl)
        return (
            self.client.execute_binary(Op[command.upper()], key, value, extras, cas or 0).status
            == 0
        )

    def read(self, key, ttl=None):
        """Returns (value, flags, CAS value), or None on a miss. With `ttl`, also sets the TTL."""
        if self.protocol == "text":
            items = self.client.get_items([key], "gets" if ttl is None else f"gats {ttl}")
            return items[0][1:] if items else None
        if self.protocol == "meta":
            line, value = self.client.execute_meta(
                f"mg {key} v f c" + ("" if ttl is None else f" T{ttl}")
            )
            if line == b"EN":
                return None
            assert value is not None, line
            return value, *(int(token[1:]) for token in line.split()[2:4])
        extras = b"" if ttl is None else struct.pack(">I", ttl)
        reply = self.client.execute_binary(Op.GET if ttl is None else Op.GAT, key, extras=extras)
        assert reply.status in (0, 1), reply
        return None if reply.status else (reply.value, int.from_bytes(reply.extras), reply.cas)

    def get(self, key):
        return (self.read(key) or [None])[0]

    def touch(self, key, ttl):
        if self.protocol == "binary":
            return (
                self.client.execute_binary(Op.TOUCH, key, extras=struct.pack(">I", ttl)).status == 0
            )
        line = f"touch {key} {ttl}" if self.protocol == "text" else f"mg {key} T{ttl}"
        return self.client.execute(line) in (b"TOUCHED", b"HD")

    def delete(self, key):
        if self.protocol == "binary":
            return self.client.execute_binary(Op.DELETE, key).status == 0
        line = f"delete {key}" if self.protocol == "text" else f"md {key}"
        return self.client.execute(line) in (b"DELETED", b"HD")
