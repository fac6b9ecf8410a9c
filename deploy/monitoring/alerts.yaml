# Prometheus alert rules. Every sidecar reports the same nodes, so node alerts aggregate over pods.
groups:
  - name: mcsidecar
    rules:
      # Below one read a second, the sample is too small for a hit ratio.
      - record: pool:mcsidecar_hit_ratio:rate5m
        expr: |
          sum by (namespace, job, pool) (rate(mcsidecar_hits_total[5m]))
            / (sum by (namespace, job, pool) (rate(mcsidecar_hits_total[5m]) + rate(mcsidecar_misses_total[5m])) > 1)
      - record: node:mcsidecar_memory_used:ratio
        expr: max by (namespace, pool, node) (mcsidecar_node_memory_bytes / (mcsidecar_node_memory_limit_bytes > 0))
      - record: node:mcsidecar_connections_used:ratio
        expr: max by (namespace, pool, node) (mcsidecar_node_connections / (mcsidecar_node_connections_limit > 0))
      - record: node:mcsidecar_evictions:rate10m
        expr: max by (namespace, pool, node) (rate(mcsidecar_node_evictions_total[10m]))

      - alert: CacheHitRatioLow
        expr: pool:mcsidecar_hit_ratio:rate5m < 0.8
        for: 15m
        labels: {severity: warning}
        annotations: &hit-ratio
          summary: "Pool {{ $labels.pool }} has a hit ratio of {{ $value | humanizePercentage }}."
      - alert: CacheHitRatioLow
        expr: pool:mcsidecar_hit_ratio:rate5m < 0.6
        for: 5m
        labels: {severity: critical}
        annotations: *hit-ratio

      - alert: CacheNodeMemoryHigh
        expr: node:mcsidecar_memory_used:ratio > 0.8
        for: 15m
        labels: {severity: warning}
        annotations: &memory
          summary: "Node {{ $labels.node }} is using {{ $value | humanizePercentage }} of its memory."
      - alert: CacheNodeMemoryHigh
        expr: node:mcsidecar_memory_used:ratio > 0.9
        for: 5m
        labels: {severity: critical}
        annotations: *memory

      - alert: CacheNodeConnectionsHigh
        expr: node:mcsidecar_connections_used:ratio > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: &connections
          summary: "Node {{ $labels.node }} is using {{ $value | humanizePercentage }} of its connections."
      - alert: CacheNodeConnectionsHigh
        expr: node:mcsidecar_connections_used:ratio > 0.9
        for: 1m
        labels: {severity: critical}
        annotations: *connections

      # A full cache evicts steadily, so this fires at twice the rate of an hour ago.
      - alert: CacheEvictionsClimbing
        expr: node:mcsidecar_evictions:rate10m > 1 + 2 * node:mcsidecar_evictions:rate10m offset 1h
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is evicting {{ $value | humanize }} items a second, and rising."

      - alert: CacheNodeDown
        expr: avg by (namespace, pool, node) (1 - mcsidecar_node_up) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Node {{ $labels.node }} is down for {{ $value | humanizePercentage }} of sidecars."

      - alert: CacheReloadFailed
        expr: count by (namespace, job) (mcsidecar_config_ok == 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} sidecars refused their configuration. New ones will fail to start."

      - alert: CacheDiscoveryFailing
        expr: count by (namespace, job, pool) (mcsidecar_discovery_ok == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} sidecars cannot discover pool {{ $labels.pool }}."
