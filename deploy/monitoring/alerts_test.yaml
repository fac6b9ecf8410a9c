# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: hit ratio
    interval: 1m
    input_series:
      - {series: 'mcsidecar_hits_total{pool="good"}', values: 0+810x30}
      - {series: 'mcsidecar_misses_total{pool="good"}', values: 0+190x30}
      - {series: 'mcsidecar_hits_total{pool="low"}', values: 0+790x30}
      - {series: 'mcsidecar_misses_total{pool="low"}', values: 0+210x30}
      - {series: 'mcsidecar_hits_total{pool="bad", route="a*"}', values: 0+590x30}
      - {series: 'mcsidecar_misses_total{pool="bad", route="a*"}', values: 0+0x30}
      - {series: 'mcsidecar_hits_total{pool="bad", route="*"}', values: 0+0x30}
      - {series: 'mcsidecar_misses_total{pool="bad", route="*"}', values: 0+410x30}
      - {series: 'mcsidecar_hits_total{pool="idle"}', values: 0+0x30}
      - {series: 'mcsidecar_misses_total{pool="idle"}', values: 0+5x30}
    alert_rule_test:
      - {alertname: CacheHitRatioLow, eval_time: 4m, exp_alerts: []}
      - alertname: CacheHitRatioLow
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pool: low, severity: warning}
            exp_annotations: {summary: Pool low has a hit ratio of 79%.}
          - exp_labels: {pool: bad, severity: warning}
            exp_annotations: {summary: Pool bad has a hit ratio of 59%.}
          - exp_labels: {pool: bad, severity: critical}
            exp_annotations: {summary: Pool bad has a hit ratio of 59%.}

  - name: memory
    interval: 1m
    input_series:
      - {series: 'mcsidecar_node_memory_bytes{node="a"}', values: 79x20}
      - {series: 'mcsidecar_node_memory_limit_bytes{node="a"}', values: 100x20}
      - {series: 'mcsidecar_node_memory_bytes{node="b", pod="1"}', values: 81x20}
      - {series: 'mcsidecar_node_memory_limit_bytes{node="b", pod="1"}', values: 100x20}
      - {series: 'mcsidecar_node_memory_bytes{node="b", pod="2"}', values: 81x20}
      - {series: 'mcsidecar_node_memory_limit_bytes{node="b", pod="2"}', values: 100x20}
      - {series: 'mcsidecar_node_memory_bytes{node="c"}', values: 91x20}
      - {series: 'mcsidecar_node_memory_limit_bytes{node="c"}', values: 100x20}
    alert_rule_test:
      - alertname: CacheNodeMemoryHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: b, severity: warning}
            exp_annotations: {summary: Node b is using 81% of its memory.}
          - exp_labels: {node: c, severity: warning}
            exp_annotations: {summary: Node c is using 91% of its memory.}
          - exp_labels: {node: c, severity: critical}
            exp_annotations: {summary: Node c is using 91% of its memory.}

  - name: connections
    interval: 1m
    input_series:
      - {series: 'mcsidecar_node_connections{node="a"}', values: 79x10}
      - {series: 'mcsidecar_node_connections_limit{node="a"}', values: 100x10}
      - {series: 'mcsidecar_node_connections{node="b"}', values: 81x10}
      - {series: 'mcsidecar_node_connections_limit{node="b"}', values: 100x10}
      - {series: 'mcsidecar_node_connections{node="c"}', values: 91x10}
      - {series: 'mcsidecar_node_connections_limit{node="c"}', values: 100x10}
      - {series: 'mcsidecar_node_connections{node="unknown"}', values: 5x10}
      - {series: 'mcsidecar_node_connections_limit{node="unknown"}', values: 0x10}
    alert_rule_test:
      - alertname: CacheNodeConnectionsHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {node: b, severity: warning}
            exp_annotations: {summary: Node b is using 81% of its connections.}
          - exp_labels: {node: c, severity: warning}
            exp_annotations: {summary: Node c is using 91% of its connections.}
          - exp_labels: {node: c, severity: critical}
            exp_annotations: {summary: Node c is using 91% of its connections.}

  - name: evictions
    interval: 1m
    input_series:
      - {series: 'mcsidecar_node_evictions_total{node="none"}', values: 0x120}
      - {series: 'mcsidecar_node_evictions_total{node="steady"}', values: 0+6000x120}
      - {series: 'mcsidecar_node_evictions_total{node="rising"}', values: 0+600x90 57000+3000x30}
    alert_rule_test:
      - {alertname: CacheEvictionsClimbing, eval_time: 89m, exp_alerts: []}
      - alertname: CacheEvictionsClimbing
        eval_time: 115m
        exp_alerts:
          - exp_labels: {node: rising, severity: warning}
            exp_annotations: {summary: "Node rising is evicting 50 items a second, and rising."}

  - name: node down and reload
    interval: 1m
    input_series:
      - {series: 'mcsidecar_node_up{node="a", pod="1"}', values: 1 1 0 0 0 0}
      - {series: 'mcsidecar_node_up{node="a", pod="2"}', values: 1x5}
      - {series: 'mcsidecar_node_up{node="blip", pod="1"}', values: 1 1 1 1 0 1}
      - {series: 'mcsidecar_config_ok{job="app", pod="1"}', values: 1 0 0 0 0 1}
      - {series: 'mcsidecar_config_ok{job="app", pod="2"}', values: 1 0 0 0 0 1}
    alert_rule_test:
      - alertname: CacheNodeDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {node: a, severity: critical}
            exp_annotations: {summary: Node a is down for 50% of sidecars.}
      - alertname: CacheReloadFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: app, severity: warning}
            exp_annotations: {summary: 2 sidecars refused their configuration. New ones will fail to start.}
      - {alertname: CacheReloadFailed, eval_time: 5m, exp_alerts: []}

  - name: discovery
    interval: 1m
    input_series:
      - {series: 'mcsidecar_discovery_ok{pool="main", pod="1"}', values: 0x6}
      - {series: 'mcsidecar_discovery_ok{pool="main", pod="2"}', values: 0x6}
      - {series: 'mcsidecar_discovery_ok{pool="blip", pod="1"}', values: 1 1 1 1 0 0 0}
    alert_rule_test:
      - alertname: CacheDiscoveryFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {pool: main, severity: warning}
            exp_annotations: {summary: 2 sidecars cannot discover pool main.}
