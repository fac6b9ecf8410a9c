"""Seeded command generators for the differential test.

Two generators with the same seed produce the same commands, except that each uses its own server's
CAS values. They avoid memcached's nondeterministic behaviour, and the differences listed in
docs/compatibility.md.
"""

import base64
import random
import struct
import time
from collections import defaultdict

from .client import Op, encode_packet

DATA_KEYS = [b"k%d" % i for i in range(6)]
DATA_KEYS += [b"noreply", "clé:\t\x01".encode(), b"x" * 243, b"y" * 250]
# Whether a decremented number is padded depends on timing, so counters are never appended to.
COUNTER_KEYS = [b"n0", b"n1", b"n2"]
# Any mg can take a stale item's recache token, so only meta commands touch these.
LEASE_KEYS = [b"lease0", b"lease1"]
# After an append, memcached's k flag echoes these as raw bytes, so they are never appended to.
BASE64_KEYS = [base64.b64encode(key) for key in (b"a b\r\n\0", b"\xff " * 93)]
BINARY_KEYS = [b"with space", b"\r\n\0\x80", b"z " * 93]
SHARED_KEYS = DATA_KEYS + COUNTER_KEYS

NUMBERS = [0, 1, 9, 10, 99, 1000, 2**32, 2**63, 2**64 - 1]
FLAGS = [0, 0, 1, 77, 2**32 - 1]
TTLS = [0, 0, 0, 1000, 5000, 2592000, 2592001, int(time.time()) + 90000]
LONG_KEY = b"L" * 251

MALFORMED = [
    b"",
    b"bogus",
    b"GET k0",
    b"get",
    b"gets",
    b"get\tk0",
    b"gat",
    b"gat soon k0",
    b"set",
    b"set k0 0 0",
    b"set k0 0 0 1 2 3\r\nv",
    b"set k0 x 0 1\r\nv",
    b"set k0 -1 0 1\r\nv",
    b"set k0 0 1.5 1\r\nv",
    b"set k0 0 0 -1\r\nv",
    b"set k0 0 0 x noreply\r\nv",
    b"set k0 0 0 2\r\nvalue",
    b"set k0 0 0 3\r\nv\r\nab",
    b"set k0 0 0 2 noreply\r\nvalue",
    b"set k0 0 0 1\r\nv\nx",
    b"set k0 0 0 1 junk\r\nv",
    b"set k1 4294967297 +5000 1\r\nv",
    b"set k1 0 4294972296 1\r\nv",
    b"set k1 0 2147483648 1\r\nv",
    b"cas k0 0 0 1\r\nv",
    b"cas k0 0 0 1 x\r\nv",
    b"set %s 0 0 1\r\nv" % LONG_KEY,
    b"delete",
    b"delete k0 0",
    b"delete k0 0 noreply",
    b"delete k0 00",
    b"delete k0 5",
    b"delete k0 5 noreply",
    b"delete k0 0 noreply more",
    b"delete " + LONG_KEY,
    b"incr n0",
    b"incr n0 x",
    b"incr n0 -1",
    b"incr n0 x noreply",
    b"incr n0 1 junk",
    b"incr n0 18446744073709551616",
    b"decr %s 1" % LONG_KEY,
    b"touch k0",
    b"touch k0 soon",
    b"touch %s 1" % LONG_KEY,
    b"flush_all soon",
    b"verbosity",
    b"verbosity 0",
    b"verbosity noreply",
    b"stats bogus",
    b"mg",
    b"mg k0 v v",
    b"mg k0 v !",
    b"mg k0 Tx",
    b"mg k0 Pproxy Lpath v",
    b"mg k0 O" + b"o" * 31,
    b"mg k0 O" + b"o" * 32,
    b"mg notbase64! b v",
    b"mg %s v" % LONG_KEY,
    b"ms",
    b"ms k0",
    b"ms k0 x\r\nv",
    b"ms k0 1 MX\r\nv",
    b"ms k0 1 Fx\r\nv",
    b"ms k0 1 T1 T2\r\nv",
    b"ms k0 2\r\nvalue",
    b"ms k0 2 q\r\nvalue",
    b"md",
    b"md k0 Cx",
    b"md k0 !",
    b"ma",
    b"ma n0 Dx",
    b"ma n0 MX",
    b"me",
    b"me absent",
    b"mz k0",
]


class CommandGenerator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.cas_values = defaultdict(lambda: [0, 2**62])

    def is_chosen(self, probability):
        return self.random.random() < probability

    def pick_subset(self, *options):
        return self.random.sample(options, self.random.randint(0, len(options)))

    def pick_cas(self, key):
        """Returns the latest CAS value seen for `key` (70%), or an older or invalid one."""
        return self.cas_values[key][-1] if self.is_chosen(0.7) else self.pick(self.cas_values[key])

    def pick_ttl(self, signed=True):
        return -1 if signed and self.is_chosen(0.05) else self.pick(TTLS)

    def make_value(self, key):
        if key in COUNTER_KEYS:
            return b"%d" % self.pick(NUMBERS)
        if self.is_chosen(0.03):
            size = (1 << 20) - 59 - len(key) + self.pick([-12, -5, -4, -3, -1, 0, 1, 100])
        elif self.is_chosen(0.15):
            size = (1 << self.random.randint(9, 17)) + self.random.randint(-40, 4)
        else:
            size = self.pick([0, 1, 2, 10, 100])
        text = b"v%d\r\nEND\r\nVALUE k0 0 1\r\n\0\x80" % self.random.randrange(1000)
        return (text * (size // len(text) + 1))[:size]

    def format_line(self, *tokens, body=None):
        tokens = [token if isinstance(token, bytes) else str(token).encode() for token in tokens]
        separator = self.pick([b" "] * 9 + [b"  "])
        end = self.pick([b"\r\n"] * 8 + [b"\n", b" \r\n"])
        return separator.join(tokens) + end + (b"" if body is None else body + b"\r\n")

    def make_text_command(self):
        key = self.pick(SHARED_KEYS)
        noreply = ["noreply"] if self.is_chosen(0.25) else []
        command = self.pick(
            "get get gets gat gats set set set add replace append prepend cas cas "
            "delete incr decr touch malformed malformed".split()
        )
        if command == "malformed":
            return self.pick(MALFORMED) + b"\r\n"
        if self.is_chosen(0.005):
            return self.format_line("flush_all", *noreply)
        if command in ("get", "gets", "gat", "gats"):
            keys = self.random.choices(SHARED_KEYS + [b"absent"], k=self.pick([1, 1, 1, 2, 7]))
            return self.format_line(
                command, *([self.pick_ttl()] if "gat" in command else []), *keys
            )
        if command == "delete":
            return self.format_line(command, key, *noreply)
        if command in ("incr", "decr"):
            return self.format_line(command, key, self.pick(NUMBERS), *noreply)
        if command == "touch":
            return self.format_line(command, key, self.pick_ttl(), *noreply)
        if command in ("append", "prepend"):
            key = self.pick(DATA_KEYS)
        value = self.make_value(key)
        cas_field = [self.pick_cas(key)] if command == "cas" else []
        fields = [self.pick(FLAGS), self.pick_ttl(), len(value), *cas_field, *noreply]
        return self.format_line(command, key, *fields, body=value)

    def make_meta_command(self):
        key = self.pick(SHARED_KEYS + LEASE_KEYS + BASE64_KEYS)
        flags = self.pick_subset("q", "k", f"O{self.random.randrange(10**6)}")
        flags += ["b"] if key in BASE64_KEYS else []
        flag_pickers = {
            "mg": self.pick_mg_flags,
            "ms": self.pick_ms_flags,
            "md": self.pick_md_flags,
            "ma": self.pick_ma_flags,
        }
        command = self.pick(["mg"] * 4 + ["ms"] * 3 + ["md", "ma", "ma", "mn"])
        if command == "mn":
            return self.format_line(command)
        flags += flag_pickers[command](key)
        if command != "mg" and self.is_chosen(0.25):
            flags.append(f"C{self.pick_cas(key)}")
        if command == "ma" and "N1000" in flags and "q" in flags:
            flags.remove("q")
        self.random.shuffle(flags)
        if command == "ms":
            value = self.make_value(key)
            return self.format_line(command, key, len(value), *flags, body=value)
        return self.format_line(command, key, *flags)

    def pick_mg_flags(self, key):
        flags = self.pick_subset("v", "f", "c", "t", "u") + (
            [] if key in COUNTER_KEYS else self.pick_subset("s")
        )
        if self.is_chosen(0.2):
            flags.append(f"T{self.pick_ttl(signed=False)}")
        return flags + (self.pick_subset("N1000", "R3000") if key in LEASE_KEYS else [])

    def pick_ms_flags(self, key):
        flags = self.pick_subset("c", f"T{self.pick_ttl()}", f"F{self.pick(FLAGS)}")
        if self.is_chosen(0.5):
            flags.append("M" + self.pick("SER" if key in COUNTER_KEYS + BASE64_KEYS else "SERAP"))
        return flags

    def pick_md_flags(self, key):
        return self.pick_subset("I", "T1000") if key in LEASE_KEYS else []

    def pick_ma_flags(self, key):
        flags = self.pick_subset("v", "c", "t", f"D{self.pick(NUMBERS)}", "M" + self.pick("ID+-"))
        return flags + (
            self.pick_subset("N1000", f"J{self.pick(NUMBERS)}") if key in COUNTER_KEYS else []
        )

    def make_binary_command(self):
        key = self.pick(SHARED_KEYS + BINARY_KEYS)
        name = self.pick(
            "GET GET GETK GETK GAT GATK SET SET SET ADD REPLACE APPEND PREPEND DELETE INCR DECR "
            "TOUCH NOOP SASL_LIST".split()
        )
        if self.is_chosen(0.005):
            name = "FLUSH"
        opcode = Op.__members__.get(name + self.pick(["", "", "Q"]), Op[name])
        ttl = self.pick_ttl(signed=False)
        fields = {"key": key}
        if name in ("NOOP", "FLUSH", "SASL_LIST"):
            fields = {}
        elif name in ("GAT", "GATK", "TOUCH"):
            fields["extras"] = struct.pack(">I", ttl)
        elif name in ("SET", "ADD", "REPLACE"):
            fields |= {
                "extras": struct.pack(">II", self.pick(FLAGS), ttl),
                "value": self.make_value(key),
            }
        elif name in ("APPEND", "PREPEND"):
            key = self.pick(DATA_KEYS + BINARY_KEYS)
            fields = {"key": key, "value": self.make_value(key)}
        elif name in ("INCR", "DECR"):
            ttl = ttl if key in COUNTER_KEYS and self.is_chosen(0.7) else 0xFFFFFFFF
            fields["extras"] = struct.pack(">QQI", self.pick(NUMBERS), self.pick(NUMBERS), ttl)
        if fields and self.is_chosen(0.25):
            fields["cas"] = self.pick_cas(key)
        return encode_packet(opcode, opaque=self.random.getrandbits(32), **fields)
