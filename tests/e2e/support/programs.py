"""Compiles the Java and Go client programs, once per test run."""

import fcntl
import os
import subprocess

SPYMEMCACHED_JAR = "/usr/share/java/spymemcached.jar"
# The programs run for under a second, so the optimising JIT compiler would only add CPU time.
JVM_FLAGS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
GO_ENVIRONMENT = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"}


def compile_program(source_path, cache_directory):
    """Returns the command that runs `source_path`, a .java or .go file.

    Compiles it unless `cache_directory` has the result. pytest-xdist workers may share it.
    """
    output_path = cache_directory / source_path.name.replace(".", "-")
    if source_path.suffix == ".java":
        compiler = ["javac", *(f"-J{flag}" for flag in JVM_FLAGS), "-cp", SPYMEMCACHED_JAR, "-d"]
        command = ["java", *JVM_FLAGS, "-cp", f"{SPYMEMCACHED_JAR}:{output_path}", source_path.stem]
    else:
        compiler = ["/usr/bin/go", "build", "-o"]
        command = [output_path]
    with open(output_path.with_suffix(".lock"), "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not output_path.exists():
            temporary_path = output_path.with_suffix(".tmp")
            subprocess.run(
                [*compiler, temporary_path, source_path],
                env=os.environ | GO_ENVIRONMENT,
                check=True,
            )
            temporary_path.rename(output_path)
    return command
