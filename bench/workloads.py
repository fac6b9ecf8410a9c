"""What is measured. To add a workload or a feature, add a row.

A load is mcload's options (`mcload --help`). Unless a row says otherwise, 50 clients each read
one of 10,000 keys at a time; keys have 20 bytes and values 273.
"""

from dataclasses import dataclass

from targets import Setup


@dataclass(frozen=True)
class Workload:
    name: str
    load: str = ""
    setup: Setup = Setup()
    memcaslap: bool = False  # Then `load` is memcaslap's options.


PIPELINED = "--pipeline 16"
SKEWED = "--multiget 24 --zipf 1.2"
LARGE = "--value-size 100000 --keys 300"
# twemproxy advises small buffers for many connections or wide multigets. At 100 keys they save
# it memory but cost it more CPU, so those rows keep its default.
WIDE = Setup(mbuf_size=512)

PEERS = [
    Workload("1-client", "--connections 1"),
    Workload("50-clients"),
    Workload("500-clients", "--connections 500", WIDE),
    Workload("zipf", "--zipf 1.2"),
    Workload("pipelined", PIPELINED),
    Workload("pipelined-sets", f"{PIPELINED} --sets 0.1"),
    Workload("multiget-10", "--multiget 10"),
    Workload("multiget-100", "--multiget 100 --connections 10"),
    Workload("skewed-24", SKEWED),
    Workload("skewed-24-near-cache", SKEWED, Setup(route="near_cache: {max_age: 1s}")),
    Workload("100kB", LARGE),
    Workload("fixed-rate", "--rate 5000"),
    Workload("new-connections", "--reconnect 1"),
]

# Each row runs through every protocol with every size. One request in 20 is a set.
FEATURE_LOAD = "--zipf 0.99 --sets 0.05 --ttl 3600"
FEATURE_SIZES = {"small": PIPELINED, "large": f"{LARGE} --connections 10"}
PROTOCOLS = ["text", "meta", "binary"]
FEATURES = [
    Workload("default"),
    Workload("unix-socket", setup=Setup(unix=True)),
    Workload("stampede-off", setup=Setup(route="stampede: off")),
    Workload("serve-stale", setup=Setup(route="stampede: {serve_stale: 30s}")),
    Workload("refresh-early", setup=Setup(route="stampede: {refresh_early: true}")),
    Workload("reject-stale-fills", setup=Setup(route="stampede: {reject_stale_fills: true}")),
    Workload("copies", setup=Setup(route="copies: 3")),
    Workload("ttl-jitter", setup=Setup(route="ttl_jitter: 10%")),
    Workload("near-cache", setup=Setup(route="near_cache: {max_age: 1s}")),
    Workload("namespace", "--families 100", Setup(route="namespace: {segments: [1, 2]}")),
    Workload("compress", setup=Setup(route="compress: on")),
    Workload("split", setup=Setup(route="split: on")),
    Workload(
        "split-2MB",
        "--value-size 2000000 --keys 20 --connections 4 --pipeline 1",
        Setup(route="split: on"),
    ),
    Workload("encrypt", setup=Setup(encrypt=True)),
    Workload("tls", setup=Setup(tls=True)),
    Workload("handover", setup=Setup(nodes=4, handover=True)),
    Workload("scraped", setup=Setup(scraped=True)),
]

# Each large case follows the ordinary one it should be compared with.
SCALE = [
    Workload("pipelined", PIPELINED),
    Workload("300-nodes", PIPELINED, Setup(nodes=300)),
    Workload("1000-routes", f"{PIPELINED} --families 1000", Setup(routes=1000)),
    Workload("2-workers", PIPELINED, Setup(workers=2)),
    Workload("500-clients", "--connections 500", WIDE),
    Workload("10000-clients", "--connections 10000", WIDE),
    Workload("fixed-rate", "--rate 5000"),
    Workload("fixed-rate-10000-clients", "--rate 5000 --connections 10000", WIDE),
    Workload("multiget-100", "--multiget 100 --keys 20000 --connections 10"),
    Workload("multiget-10000", "--multiget 10000 --keys 20000 --connections 4", WIDE),
]

# The same shape of load from each generator.
CROSS_CHECK = [
    Workload("50-clients-mcload", "--sets 0.1"),
    Workload("50-clients-memcaslap", "--concurrency 50", memcaslap=True),
    Workload("multiget-10-mcload", "--multiget 10 --sets 0.5"),
    Workload("multiget-10-memcaslap", "--concurrency 50 --division 10", memcaslap=True),
]
