# yaml-language-server: $schema=schema.json
# Three local nodes, with patterns on for the usual cache prefixes.
# docs/configuration.md lists every setting. To try a change:
#   mcsidecar check conf/example.yaml
#   mcsidecar explain --config conf/example.yaml product:info:42

listen: 127.0.0.1:11211 # One address or a list; "unix:/path" too.
workers: 1
memory_limit: 64MiB # For request and reply buffers.

pools:
  main:
    nodes:
      # Keys follow a node's name, so its address can change without moving them.
      - {address: 127.0.0.1:21211, name: cache-0}
      - {address: 127.0.0.1:21212, name: cache-1}
      - {address: 127.0.0.1:21213, name: cache-2}
    timeout: 200ms
    # tls: {ca_file: /run/tls/cache-ca.crt}
    # auth: {username: sidecar, password_file: /run/secrets/cache-password}

# The longest matching prefix wins. Any other key behaves as on one large memcached, except that
# concurrent readers of a missing key wait briefly for the first of them to refill it.
routes:
  # Read far more than written, and a second out of date does no harm.
  - prefix: "product:info:"
    copies: 3 # A hot key's reads spread over three nodes, and survive the loss of any.
    ttl_jitter: 10% # Keys that were stored together do not expire together.
    stampede:
      max_wait: 200ms # How long readers wait for another's refill.
      serve_stale: 30s # An expired value is served while one reader refills it.
      refresh_early: true # One reader refills a hot key just before it expires.

  # A few very hot keys: most reads are answered from the sidecar's own memory.
  - prefix: "config:"
    copies: 3
    near_cache: {max_age: 1s, size: 4MiB}

  # Slow to rebuild, so worth a longer wait.
  - prefix: "page:"
    ttl_jitter: 10%
    stampede: {max_wait: 1s, serve_stale: 1m}

  - prefix: "user:info:"
    ttl_jitter: 10%

  # `delete feed:1001:*` drops feed:1001:home, feed:1001:page:2 and the rest, for the whole fleet.
  - prefix: "feed:"
    namespace: {segments: [1, 2]}

  # Larger than the 1MiB that a node takes.
  - prefix: "report:"
    compress: {min_size: 1KiB}
    split: {max_size: 8MiB}

  # Nodes can neither read nor alter these. `openssl rand -base64 32` makes a key.
  # - {prefix: "token:", encrypt: {key_files: [/run/secrets/cache-key]}}

  # These are state, not cached copies of it: one home, exact TTLs, no waiting on a miss, and a
  # node's failure is an error, because a false miss would log a user out or reset a count.
  - {prefix: "session:", stampede: off, on_error: error}
  - {prefix: "lock:", stampede: off, on_error: error}
  - {prefix: "counter:", stampede: off, on_error: error}
  - {prefix: "product:stock:", stampede: off, on_error: error}
