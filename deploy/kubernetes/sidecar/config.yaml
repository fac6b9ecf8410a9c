log: {format: json}

pools:
  main:
    # The headless Service in this namespace. Placement hashes pod names, not IP addresses.
    discover: {srv: _memcache._tcp.memcached}
