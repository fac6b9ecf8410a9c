import os
import resource

import pytest

pytest.register_assert_rewrite("support")

from support import Environment  # noqa: E402
from support.programs import compile_program  # noqa: E402


def pytest_configure():
    # Some tests open thousands of connections. The servers they start inherit the limit.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


@pytest.fixture
def env():
    with Environment() as env:
        yield env


@pytest.fixture(scope="session")
def compile_client(tmp_path_factory):
    """A function that compiles a Java or Go source file and returns the command that runs it."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        directory = directory.parent  # Shared by the workers of this run.
    return lambda source_path: compile_program(source_path, directory)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Adds each sidecar's log to the report of a failed test."""
    report = (yield).get_result()
    if call.when == "call" and report.failed and "env" in item.funcargs:
        for sidecar in item.funcargs["env"].sidecars:
            report.sections.append((f"log of {sidecar.name}", sidecar.read_log()[-8000:]))
