# List your memcached nodes, then run: systemctl enable --now mcsidecar
# Edits are reloaded automatically. See /usr/share/doc/mcsidecar/docs/configuration.md.
listen: 127.0.0.1:11211
admin: 127.0.0.1:9151

pools:
  main:
    nodes:
      - 127.0.0.1:21211
