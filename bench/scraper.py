"""Reads a sidecar's metrics ten times a second, far more often than Prometheus would."""

import http.client
import sys
import time

if __name__ == "__main__":
    while True:
        connection = http.client.HTTPConnection(sys.argv[1], timeout=5)
        connection.request("GET", "/metrics")
        if b"mcsidecar_" not in connection.getresponse().read():
            sys.exit("/metrics did not answer with metrics")
        connection.close()
        time.sleep(0.1)
