# An app, its sidecar and three nodes. `docker compose up`, then open http://127.0.0.1:9151/.
services:
  app:
    image: busybox:1.37
    # Shares the sidecar's loopback, as the containers of a pod do.
    network_mode: service:sidecar
    depends_on:
      sidecar: {condition: service_healthy}
    init: true
    command:
      - sh
      - -c
      - while sleep 1; do printf 'set hello 0 60 5\r\nworld\r\nget hello\r\nquit\r\n' | nc 127.0.0.1 11211; done

  sidecar:
    image: mcsidecar:0.1.0
    build: {context: ../.., dockerfile: deploy/image/Dockerfile}
    command: [--config=/etc/mcsidecar/config.yaml, "--admin=0.0.0.0:9151"]
    # Mounts the directory: a mounted file is not updated when an editor replaces it.
    volumes: ["./config:/etc/mcsidecar:ro"]
    ports: ["127.0.0.1:9151:9151"]
    networks: [default, cache]
    depends_on: [cache-0, cache-1, cache-2]
    healthcheck:
      test: [CMD, /usr/bin/mcsidecar, probe]
      interval: 2s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  cache-0: &node
    image: memcached:1.6-alpine
    command: [--memory-limit=64]
    networks: [cache]
    read_only: true
    cap_drop: [ALL]
  cache-1: *node
  cache-2: *node

networks:
  cache: {internal: true}
