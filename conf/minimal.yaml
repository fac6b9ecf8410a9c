# yaml-language-server: $schema=schema.json
pools:
  main:
    nodes:
      - 127.0.0.1:21211
      - 127.0.0.1:21212
      - 127.0.0.1:21213
