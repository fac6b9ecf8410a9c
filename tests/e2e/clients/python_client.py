"""Runs common operations through a Python client. Arguments: LIBRARY PORT KEY_PREFIX."""

import sys

import django.conf
import pylibmc
from pymemcache.client.base import Client

library, port, prefix = sys.argv[1:]


def check_basic_operations(cache):
    a, b, missing = (prefix + name for name in ("a", "b", "missing"))
    assert cache.get(missing) is None
    cache.set(a, b"one\r\nEND\r\n", 600)
    cache.set(b, b"", 600)
    assert cache.get(a) == b"one\r\nEND\r\n"
    assert cache.get(b) == b""
    assert cache.get_multi([a, missing, b]) == {a: b"one\r\nEND\r\n", b: b""}
    cache.delete(a)
    assert cache.get(a) is None

    list_key = prefix + "list"
    cache.set(list_key, b"b")
    cache.append(list_key, b"c")
    cache.prepend(list_key, b"a")
    assert cache.get(list_key) == b"abc"

    counter = prefix + "counter"
    cache.set(counter, b"10")
    assert (cache.incr(counter, 5), cache.decr(counter, 3)) == (15, 12)


def check_conditional_writes(cache, cas):
    lock, total = prefix + "lock", prefix + "total"
    assert cache.add(lock, b"mine", 30)
    assert not cache.add(lock, b"yours", 30)
    assert cache.get(lock) == b"mine"
    assert cache.delete(lock)
    assert cache.add(lock, b"yours", 30)

    assert not cache.add(prefix + "list", b"", 600)
    assert cache.touch(prefix + "list", 600)
    assert cache.get(prefix + "list") == b"abc"

    cache.set(total, b"0")
    for _ in range(20):
        value, cas_value = cache.gets(total)
        assert cas(total, b"%d" % (int(value) + 1), cas_value)
        assert not cas(total, b"stale", cas_value)
    assert cache.get(total) == b"20"


def check_pymemcache():
    check_basic_operations(Client(("127.0.0.1", int(port))))  # By default its writes are noreply.
    cache = Client(("127.0.0.1", int(port)), default_noreply=False)
    check_conditional_writes(cache, cache.cas)
    assert cache.version() and cache.stats()[b"get_hits"] > 0


def check_pylibmc(binary):
    cache = pylibmc.Client([f"127.0.0.1:{port}"], binary=binary, behaviors={"cas": True})
    check_basic_operations(cache)
    check_conditional_writes(cache, cache.cas)
    assert int(cache.get_stats()[0][1]["get_hits"]) > 0


def check_django(backend):
    backend = f"django.core.cache.backends.memcached.{backend}"
    options = {"LOCATION": f"127.0.0.1:{port}", "KEY_PREFIX": prefix}
    django.conf.settings.configure(CACHES={"default": {"BACKEND": backend, **options}})
    from django.core.cache import cache

    assert cache.get_or_set("page", lambda: {"rows": [1, 2]}) == {"rows": [1, 2]}
    cache.close()  # As after every request.
    assert cache.get_or_set("page", lambda: "loaded again") == {"rows": [1, 2]}
    assert cache.set_many({"a": 1, "b": ""}) == []
    assert cache.get_many(["a", "missing", "b"]) == {"a": 1, "b": ""}
    assert (cache.incr("a", 5), cache.decr("a")) == (6, 5)
    assert cache.add("lock", 1) and not cache.add("lock", 2)
    assert cache.touch("lock", 600) and cache.delete("lock")
    cache.set("b", "gone", timeout=0)
    assert cache.get("b") is None
    cache.set("b", "kept", timeout=40 * 86400)
    assert cache.get("b") == "kept"


{
    "pymemcache": check_pymemcache,
    "pylibmc-text": lambda: check_pylibmc(binary=False),
    "pylibmc-binary": lambda: check_pylibmc(binary=True),
    "django-pymemcache": lambda: check_django("PyMemcacheCache"),
    "django-pylibmc": lambda: check_django("PyLibMCCache"),
}[library]()
print("ok")
