pools:
  main:
    nodes: [cache-0:11211, cache-1:11211, cache-2:11211]
