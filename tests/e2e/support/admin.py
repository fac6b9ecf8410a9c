"""An HTTP client for a sidecar's admin port."""

import http.client
import json
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from .servers import BINARY


class AdminPort:
    def __init__(self, address):
        self.address = address

    def send_request(self, path, method="GET", **options):
        """Returns the status code, headers and body."""
        connection = http.client.HTTPConnection(self.address, timeout=15)
        try:
            connection.request(method, path, **options)
            response = connection.getresponse()
            return response.status, response.headers, response.read().decode()
        finally:
            connection.close()

    def get_status_code(self, path):
        return self.send_request(path)[0]

    def get_text(self, path):
        status, _, body = self.send_request(path)
        assert status == 200, body
        return body

    def get_status(self):
        return json.loads(self.get_text("/status.json"))

    def scrape_metrics(self):
        """Scrapes /metrics once. Returns a function that maps a metric's name and labels to the
        sum of the matching samples, or to None if no sample matches."""
        families = text_string_to_metric_families(self.get_text("/metrics"))
        samples = [sample for family in families for sample in family.samples]

        def sum_samples(name, **labels):
            values = [
                sample.value
                for sample in samples
                if sample.name == f"mcsidecar_{name}" and labels.items() <= sample.labels.items()
            ]
            return sum(values) if values else None

        return sum_samples

    def run_probe(self):
        command = [BINARY, "probe", "--admin", self.address]
        return subprocess.run(command, capture_output=True, text=True, timeout=30)


def start_sidecar_with_admin(env, settings, *arguments):
    """Returns the Sidecar and its AdminPort."""
    address = env.reserve_address()
    return env.start_sidecar(settings, "--admin", address, *arguments), AdminPort(address)
