"""A fixture of sidecars whose pool's membership changes."""

import time

from .admin import start_sidecar_with_admin
from .concurrency import wait_until
from .environment import make_pool

# Long enough for a loaded machine to reload every sidecar and finish a write before the switch.
SLOW_HANDOVER = {"lead": "2500ms", "pause": "1s", "window": "60s"}
# For one sidecar with no load.
FAST_HANDOVER = {"lead": "100ms", "pause": "10ms", "window": "60s"}


class MigrationFixture:
    def __init__(self, env, nodes, handover, sidecar_count=1, pool=None, **settings):
        self.env = env
        self.pool = {"handover": handover, **(pool or {})}
        self.top_level_settings = settings
        self.sidecars, self.admins = [], []
        for _ in range(sidecar_count):
            self.start_sidecar(nodes)

    def make_settings(self, nodes):
        return {"pools": {"main": make_pool(nodes, **self.pool)}, **self.top_level_settings}

    def start_sidecar(self, nodes):
        """Starts a sidecar, waits until it has read the membership record, and returns a client."""
        sidecar, admin = start_sidecar_with_admin(self.env, self.make_settings(nodes))
        self.sidecars.append(sidecar)
        self.admins.append(admin)
        client = sidecar.connect()
        client.delete("nothing")
        return client

    def get_switch_time(self, index=0):
        return self.admins[index].scrape_metrics()("handover_switch_timestamp_seconds")

    def reload_members(self, nodes, index=0):
        self.sidecars[index].reload(self.make_settings(nodes))

    def announce_members(self, nodes):
        """Reloads every sidecar with `nodes`, and returns the Unix time of the switch."""
        previous_switch_time = self.get_switch_time()
        for index in range(len(self.sidecars)):
            self.reload_members(nodes, index)
        wait_until(lambda: self.get_switch_time() > previous_switch_time)
        return self.get_switch_time()

    def change_members(self, nodes):
        sleep_until(self.announce_members(nodes))


def sleep_until(timestamp):
    time.sleep(max(0, timestamp + 0.01 - time.time()))
