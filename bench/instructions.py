"""Counts the sidecar's instructions per key under callgrind, in steady state.

One client sends one batch at a time, and compares each reply with the expected bytes. Callgrind's
counters are zeroed after a warm-up and dumped after the last batch, so start-up is excluded.
"""

import re
import socket
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from measure import BenchmarkRunner
from report import print_table
from servers import PROXY_CORE, BenchmarkEnvironment, MeasurementError, connect
from targets import Setup, Sidecar

KEYS = [b"key:%016d" % index for index in range(10_000)]
VALUE_SIZE = 273
WARM_UP_BATCH_COUNT = 100
MEASURED_BATCH_COUNT = 500
# Callgrind slows the sidecar about 50 times, so the pool's default timeout would expire.
TIMEOUT_SECONDS = 30

BINARY_HEADER = struct.Struct(">BBHBBHIIQ")
GETKQ, NOOP = 0x0D, 0x0A

# A request, and the expected reply with each binary CAS value set to zero.
Exchange = tuple[bytes, bytes]


@dataclass(frozen=True)
class Workload:
    name: str
    make_exchange: Callable[[Sequence[bytes]], Exchange]
    batch_size: int = 100


def make_value(key: bytes) -> bytes:
    return key.ljust(VALUE_SIZE, b"v")


def format_text_hit(key: bytes) -> bytes:
    return b"VALUE %s 0 %d\r\n%s\r\n" % (key, VALUE_SIZE, make_value(key))


def make_multiget(keys: Sequence[bytes]) -> Exchange:
    return b"get %s\r\n" % b" ".join(keys), b"".join(map(format_text_hit, keys)) + b"END\r\n"


def make_text_gets(keys: Sequence[bytes]) -> Exchange:
    request = b"".join(b"get %s\r\n" % key for key in keys)
    return request, b"".join(format_text_hit(key) + b"END\r\n" for key in keys)


def make_meta_gets(keys: Sequence[bytes]) -> Exchange:
    request = b"".join(b"mg %s v f k q\r\n" % key for key in keys)
    hits = (b"VA %d f0 k%s\r\n%s\r\n" % (VALUE_SIZE, key, make_value(key)) for key in keys)
    return request + b"mn\r\n", b"".join(hits) + b"MN\r\n"


def make_binary_gets(keys: Sequence[bytes]) -> Exchange:
    def encode_packet(
        magic: int, opcode: int, key: bytes = b"", extras: bytes = b"", value: bytes = b""
    ) -> bytes:
        body = extras + key + value
        return (
            BINARY_HEADER.pack(magic, opcode, len(key), len(extras), 0, 0, len(body), 0, 0) + body
        )

    request = b"".join(encode_packet(0x80, GETKQ, key) for key in keys)
    hits = b"".join(encode_packet(0x81, GETKQ, key, bytes(4), make_value(key)) for key in keys)
    return request + encode_packet(0x80, NOOP), hits + encode_packet(0x81, NOOP)


def make_sets(keys: Sequence[bytes]) -> Exchange:
    sets = (b"set %s 0 0 %d\r\n%s\r\n" % (key, VALUE_SIZE, make_value(key)) for key in keys)
    return b"".join(sets), b"STORED\r\n" * len(keys)


WORKLOADS = [
    Workload("multiget", make_multiget),
    Workload("pipelined-gets", make_text_gets),
    Workload("meta-gets", make_meta_gets),
    Workload("binary-gets", make_binary_gets),
    Workload("single-get", make_multiget, batch_size=1),
    Workload("pipelined-sets", make_sets),
]


def clear_binary_cas_values(reply: bytearray) -> None:
    offset = 0
    while offset + BINARY_HEADER.size <= len(reply) and reply[offset] == 0x81:
        *header, _ = BINARY_HEADER.unpack_from(reply, offset)
        BINARY_HEADER.pack_into(reply, offset, *header, 0)
        offset += BINARY_HEADER.size + header[6]


def run_batches(client: socket.socket, workload: Workload, batch_count: int) -> None:
    for batch_index in range(batch_count):
        start = batch_index * workload.batch_size % len(KEYS)
        request, expected = workload.make_exchange(KEYS[start:][: workload.batch_size])
        reply = bytearray()
        try:
            client.sendall(request)
            while len(reply) < len(expected) and (data := client.recv(1 << 16)):
                reply += data
        except OSError as error:
            raise MeasurementError(
                f"batch {batch_index}: {error} after {len(reply)} of {len(expected)} reply bytes,"
                f" ending in {bytes(reply[-80:])!r}"
            ) from error
        clear_binary_cas_values(reply)
        if reply != expected:
            differences = (i for i, (a, b) in enumerate(zip(reply, expected)) if a != b)
            offset = next(differences, min(len(reply), len(expected)))
            raise MeasurementError(
                f"batch {batch_index}: wrong reply at byte {offset}:"
                f" expected {expected[offset:][:80]!r}, received {bytes(reply[offset:][:80])!r}"
            )


def count_instructions(
    workload: Workload, sidecar: Sidecar, node_binary: str, profile_path: Path | None
) -> float:
    """Returns instructions per key. Copies callgrind's profile to `profile_path`, if given."""
    with BenchmarkEnvironment() as env:
        nodes = [node.address for node in env.start_nodes(node_binary, 3)]
        address = env.reserve_address()
        setup = Setup(timeout=f"{TIMEOUT_SECONDS}s")
        config_path = env.write_file(".yaml", sidecar.format_config(env, address, nodes, setup))
        output_path = env.make_path(".callgrind")
        vgdb_prefix = f"--vgdb-prefix={env.make_path('.vgdb')}"
        command = [
            *("valgrind", "--tool=callgrind", "--quiet", "--instr-atstart=no", vgdb_prefix),
            f"--callgrind-out-file={output_path}",
            *(sidecar.binary, "--config", str(config_path)),
        ]
        server = env.start_server(address, PROXY_CORE, command).wait_until_listening()

        def control_callgrind(*arguments: str) -> None:
            command = ["vgdb", vgdb_prefix, f"--pid={server.process.pid}", *arguments]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                raise MeasurementError(
                    f"vgdb {' '.join(arguments)} failed: {result.stderr.strip()}"
                )

        # A connection's first byte fixes its protocol, so the keys are stored through another.
        writer, client = (env.enter_context(connect(address)) for _ in range(2))
        writer.settimeout(TIMEOUT_SECONDS)
        client.settimeout(TIMEOUT_SECONDS)
        try:
            run_batches(writer, Workload("populate", make_sets), len(KEYS) // 100)
            control_callgrind("instrumentation", "on")
            run_batches(client, workload, WARM_UP_BATCH_COUNT)
            control_callgrind("zero")
            run_batches(client, workload, MEASURED_BATCH_COUNT)
            control_callgrind("dump")
        finally:
            server.check_alive()

        profile = Path(f"{output_path}.1").read_text()
    total = re.search(r"^totals: (\d+)$", profile, re.MULTILINE)
    if not total:
        raise MeasurementError("callgrind's profile has no `totals` line")
    if profile_path:
        profile_path.write_text(profile)
    return int(total[1]) / (MEASURED_BATCH_COUNT * workload.batch_size)


def run_workloads(
    bench: BenchmarkRunner,
    workloads: Sequence[Workload],
    sidecars: Sequence[Sidecar],
    profile_directory: Path | None,
) -> None:
    def measure_cell(workload: Workload, index: int) -> str:
        label = f"{workload.name}, {sidecars[index].name}"
        print(label, file=sys.stderr)
        suffix = f".{index + 1}" if len(sidecars) > 1 else ""
        path = profile_directory and profile_directory / f"{workload.name}{suffix}.callgrind"
        try:
            return f"{count_instructions(workload, sidecars[index], bench.node_binary, path):,.0f}"
        except MeasurementError as error:
            bench.record_failure(label, error)
            return "failed"

    if profile_directory:
        profile_directory.mkdir(parents=True, exist_ok=True)
    rows = [
        [
            workload.name,
            f"{MEASURED_BATCH_COUNT * workload.batch_size:,}",
            *(measure_cell(workload, index) for index in range(len(sidecars))),
        ]
        for workload in workloads
    ]
    print_table(
        "Instructions per key", ["Workload", "Keys", *(each.name for each in sidecars)], rows
    )
