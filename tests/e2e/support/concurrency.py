"""Polls for conditions, and runs clients concurrently."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def wait_until(condition, timeout=15.0, interval=0.01):
    """Returns the first true result of `condition()`; fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert (
            time.monotonic() < deadline
        ), f"condition() still returns {result!r} after {timeout} s"
        time.sleep(interval)
    return result


def run_in_parallel(function, items):
    """Calls `function(item)` in one thread per item, after a barrier. Returns results in order."""
    items = list(items)
    barrier = threading.Barrier(len(items))

    def run_after_barrier(item):
        barrier.wait()
        return function(item)

    with ThreadPoolExecutor(len(items)) as executor:
        return list(executor.map(run_after_barrier, items))


@contextmanager
def run_in_background(step):
    """Repeats `step()` from before the block until its end, then raises what `step` raised."""
    stop_event = threading.Event()
    step()

    def repeat_step():
        while not stop_event.is_set():
            step()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(repeat_step)
        try:
            yield
        finally:
            stop_event.set()
        future.result()
