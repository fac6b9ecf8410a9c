"""The model node gives the same replies as real memcached to the same seeded commands."""

import os
import random
import re
import socket
import subprocess

import pytest
from support import Environment


def make_random_command(rng, max_cas):
    key = rng.choice("abc")
    value = rng.choice(["7", "41", "word"])
    flags = rng.choice([0, 5])
    ttl = rng.choice([0, 0, 1000, 4000, 2_100_000_000, -1])
    cas_value = max(1, max_cas - rng.randrange(4))
    store_command = rng.choice(["set", "add", "replace", "append", "prepend"])
    cas = rng.choice(["", "", f" C{cas_value}"])
    fields = "".join(f" {flag}" for flag in "vfcs" if rng.random() < 0.6)
    return rng.choice(
        [
            f"get {key} b a\r\n",
            f"gets {key} c\r\n",
            f"gats {ttl} {key}\r\n",
            f"touch {key} {ttl}\r\n",
            f"{store_command} {key} {flags} {ttl} {len(value)}\r\n{value}\r\n",
            f"cas {key} {flags} {ttl} {len(value)} {cas_value}\r\n{value}\r\n",
            f"ms {key} {len(value)} M{rng.choice('SERAP')} c T{ttl} F{flags}{cas}\r\n{value}\r\n",
            f"mg {key}{fields} t\r\n",
            f"mg {key}{fields} T{ttl}\r\n",
            f"md {key}{rng.choice(['', ' T60'])}{cas}\r\n",
            f"ma {key} MI D{rng.randrange(99)} J3 v c{rng.choice(['', ' N0'])}\r\n",
        ]
    )


def normalize_ttls(replies):
    """TTLs count down on the real server, so they are compared to the nearest hundred seconds."""

    def round_ttl(match):
        return " tDATE" if int(match[1]) > 10_000 else f" t{round(int(match[1]), -2)}"

    return re.sub(r" t(\d+)", round_ttl, replies).split("\r\n")


@pytest.mark.parametrize("seed", range(3))
def test_model_matches_memcached(seed):
    rng = random.Random(seed)
    commands, real_replies, max_cas = "", "", 0
    with Environment() as env, socket.create_connection(
        ("127.0.0.1", env.start_nodes(1)[0].port), 30
    ) as node:
        lines = node.makefile(newline="")
        for _ in range(3000):
            text = make_random_command(rng, max_cas)
            commands += text
            node.sendall(f"{text}mn\r\n".encode())
            reply = "".join(iter(lines.readline, "MN\r\n"))
            max_cas = max([max_cas, *map(int, re.findall(r" c(\d+)", reply))])
            real_replies += reply
    model = subprocess.run(
        [os.environ["SIMULATE"], "model"], input=commands.encode(), capture_output=True, check=True
    )
    assert normalize_ttls(model.stdout.decode()) == normalize_ttls(real_replies)
