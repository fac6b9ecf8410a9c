"""Application workers that use plain cache-aside with a simulated database."""

import asyncio
import random
import re
import time
import zlib
from dataclasses import dataclass, field
from typing import Callable, Sequence

from servers import MeasurementError, parse_host_and_port

HIT = re.compile(rb"VALUE (\S+) 0 \d+\r\n(\S+)\r\n")
REPLY_TIMEOUT_SECONDS = 5


def make_row(key: bytes) -> bytes:
    return b"row-" + key


@dataclass
class Database:
    """Reads `capacity` rows a second, first come first served; each query adds `latency`."""

    capacity: float
    latency: float
    free_at: float = 0
    arrivals: list[tuple[float, int]] = field(default_factory=list)

    async def load_rows(self, rows: int) -> None:
        now = time.monotonic()
        self.arrivals.append((now, rows))
        self.free_at = max(now, self.free_at) + rows / self.capacity
        await asyncio.sleep(self.free_at + self.latency - now)


class CacheConnection:
    """A connection to one server. As in most apps, a cache error is a miss or a skipped store."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send_request(self, request: bytes, is_complete: Callable[[bytes], bool]) -> bytes:
        try:
            if not self.streams:
                self.streams = await asyncio.open_connection(*parse_host_and_port(self.address))
            reader, writer = self.streams
            writer.write(request)
            reply = b""
            while not is_complete(reply):
                data = await reader.read(65536)
                if not data:
                    raise ConnectionResetError
                reply += data
            return reply
        except ConnectionError:
            self.close()
            return b""

    async def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        def is_complete(reply: bytes) -> bool:
            return reply.endswith(b"END\r\n") or (reply.endswith(b"\n") and b"ERROR" in reply)

        hits = dict(
            HIT.findall(await self.send_request(b"get %s\r\n" % b" ".join(keys), is_complete))
        )
        if hits.keys() - keys or any(value != make_row(key) for key, value in hits.items()):
            raise MeasurementError("the app read a wrong value")
        return hits

    async def set(self, keys: Sequence[bytes], ttl: int) -> int:
        """Returns the number of keys stored."""
        sets = (
            b"set %s 0 %d %d\r\n%s\r\n" % (key, ttl, len(make_row(key)), make_row(key))
            for key in keys
        )
        reply = await self.send_request(
            b"".join(sets), lambda reply: reply.count(b"\n") == len(keys)
        )
        return reply.split().count(b"STORED")

    def close(self) -> None:
        if self.streams:
            self.streams[1].close()
        self.streams = None


class Worker:
    """Hashes keys over its servers, with no failover. Behind a proxy it has just one."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self.connections = [CacheConnection(address) for address in addresses]

    def partition_keys(self, keys: Sequence[bytes]) -> list[tuple[CacheConnection, list[bytes]]]:
        parts: list[list[bytes]] = [[] for _ in self.connections]
        for key in keys:
            parts[zlib.crc32(key) % len(parts)].append(key)
        return [(connection, part) for connection, part in zip(self.connections, parts) if part]

    async def store(self, keys: Sequence[bytes], ttl: int) -> int:
        return sum(
            [await connection.set(part, ttl) for connection, part in self.partition_keys(keys)]
        )

    async def serve_page(self, keys: Sequence[bytes], database: Database) -> None:
        hits: dict[bytes, bytes] = {}
        for connection, part in self.partition_keys(keys):
            hits |= await connection.get(part)
        if missing := [key for key in keys if key not in hits]:
            await database.load_rows(len(missing))
            await self.store(missing, 3600)

    def close(self) -> None:
        for connection in self.connections:
            connection.close()


async def serve_pages(
    workers: Sequence[Worker],
    database: Database,
    next_keys: Callable[[], Sequence[bytes]],
    rate: float,
    seconds: float,
) -> list[float]:
    """Offers `rate` pages a second in all, and returns each page's latency.

    A worker serves one page at a time, and skips those that are scheduled while it is busy.
    """
    start_time = time.monotonic()
    interval = len(workers) / rate
    latencies = []

    async def run_worker(worker: Worker, phase: float) -> None:
        while time.monotonic() < start_time + seconds:
            await asyncio.sleep((start_time + phase - time.monotonic()) % interval)
            page_start_time = time.monotonic()
            await worker.serve_page(next_keys(), database)
            latencies.append(time.monotonic() - page_start_time)

    rng = random.Random(1)
    all_workers = asyncio.gather(
        *(run_worker(worker, rng.random() * interval) for worker in workers)
    )
    try:
        await asyncio.wait_for(all_workers, seconds + REPLY_TIMEOUT_SECONDS)
    except asyncio.TimeoutError as error:
        raise MeasurementError(
            f"no reply within {REPLY_TIMEOUT_SECONDS} s of the end of the run"
        ) from error
    return latencies
