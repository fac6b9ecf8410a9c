"""Breaks the product one line at a time, and requires a checker or a unit test to fail.

Needs a Ninja build in build/. Each mutant is compiled and linked in a temporary directory, so
neither the source nor the build is modified.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "scripts"))
from translation_units import load_translation_units  # noqa: E402

BUILD = ROOT / "build"
SEEDS_PER_BATCH = 250
MAX_SEEDS = 10_000
# Replaces the checker's name for a defect that the simulation seldom reaches.
UNIT_TESTS = "unit tests"

# The checker that must fail, a .cpp file, the text to replace in it, and the replacement.
MUTATIONS = [
    ("replies", "proxy/downstream/session.cpp", "transport_->resume_reading();", "{}"),
    (
        "values",
        "proxy/upstream/request_queue.cpp",
        "next.set_reply(reply);\n    next.set_raw_header_size(call.raw_header_size());",
        "next.set_reply({});",
    ),
    (
        "1 linearizability",
        "proxy/downstream/ordering_tracker.cpp",
        "has_effect(entry) && fetch_count_ > 0",
        "false",
    ),
    (
        "2 fresh reads",
        "patterns/near_cache/near_cache_route.cpp",
        "return options_.max_age;",
        "return 5s;",
    ),
    (UNIT_TESTS, "patterns/replication/replication_backend.cpp", "== expected.digest", "!= 0"),
    (
        "3 at most once",
        "proxy/upstream/node_supervisor.cpp",
        "call->request().op == Op::Get && ",
        "",
    ),
    (
        "4 replica consistency",
        "patterns/replication/replication_backend.cpp",
        "!item.ok() || !is_current",
        "!item.ok()",
    ),
    (
        "5 missed invalidations",
        "proxy/upstream/node_context.cpp",
        "invalidations.add_key(call.key().bytes)",
        "true",
    ),
    (
        "5 missed invalidations",
        "proxy/upstream/node_recovery.cpp",
        "kQuarantine = 1200ms",
        "kQuarantine = 0ms",
    ),
    (
        "5 missed invalidations",
        "proxy/upstream/watermark_filter.cpp",
        "is_below_watermark(call.reply())",
        "false",
    ),
    (
        "5 missed invalidations",
        "patterns/gutter/gutter_backend.cpp",
        "< to_unix_milliseconds(outage_start)",
        "< 0",
    ),
    (
        "6 single flight",
        "patterns/stampede/single_flight_route.cpp",
        "!lease.is_held_elsewhere()) {",
        "true) {",
    ),
    (
        "7 fault isolation",
        "proxy/upstream/node_supervisor.cpp",
        "kProbeInterval = 200ms",
        "kProbeInterval = 2s",
    ),
    (
        "7 no false miss",
        "proxy/downstream/pipeline.cpp",
        "reply.status == Status::NodeDown",
        "true",
    ),
    (
        "8 ttl jitter",
        "patterns/ttl_jitter/ttl_jitter_route.cpp",
        "kMinJitteredTtl = 60",
        "kMinJitteredTtl = 59",
    ),
    (
        "9 memory limit",
        "proxy/protocol/node/text_reply_parser.cpp",
        "reply.allocate_value(memory_, reply.size)",
        "reply.value = SharedBuffer(memory_, reply.size); true",
    ),
    ("stale fills", "patterns/stampede/fill_fencing_route.cpp", "== fill_token.token", "!= 0"),
    (
        "8 ttl jitter",
        "patterns/stampede/revalidation_route.cpp",
        "seconds + stale_seconds_",
        "seconds + stale_seconds_ * 2",
    ),
    (
        "expiry",
        "patterns/near_cache/near_cache_route.cpp",
        "min<Duration>(options_.max_age,",
        "max<Duration>(5s,",
    ),
    (
        "migration",
        "routing/membership/epoch_pools.cpp",
        "epoch = current; epoch--",
        "epoch = 0; epoch--",
    ),
    ("leaks", "proxy/downstream/pipeline.cpp", "entry->mutable_reply().value.reset();", ""),
    (UNIT_TESTS, "proxy/upstream/node_connection.cpp", "was_paused ? timeout_", "false ? timeout_"),
    (
        UNIT_TESTS,
        "routing/membership/epoch_pools.cpp",
        "if (left <= pause) location.write_pause = left;",
        "",
    ),
    (
        UNIT_TESTS,
        "patterns/migration/migration_backend.cpp",
        "read.reply().cas < watermark.reply().cas",
        "false",
    ),
    (
        UNIT_TESTS,
        "proxy/downstream/pipeline.cpp",
        "must_defer ? defer(entry)",
        "false ? defer(entry)",
    ),
    (
        UNIT_TESTS,
        "proxy/downstream/pipeline.cpp",
        "context_.running_entry_count * kPatternBytesPerEntry",
        "0",
    ),
    (UNIT_TESTS, "proxy/downstream/memory_reclaimer.cpp", "  close_stalled_clients();", ""),
    (UNIT_TESTS, "proxy/downstream/pipeline.cpp", "defer_outdated_gets(entry);", ""),
    (
        UNIT_TESTS,
        "proxy/downstream/command_reader.cpp",
        "memory_waiter_.cancel();\n      return false;",
        "return false;",
    ),
    (
        UNIT_TESTS,
        "patterns/namespace/namespace_route.cpp",
        "combine_hashes(hash_bytes(parsed.name),",
        "hash_bytes_with_seed(parsed.name,",
    ),
]


def find_outdated_entries(mutations):
    """Yields an error message for each mutation that no longer matches the source."""
    checkers = re.findall(r'\{"(.+)", check_\w+\}', (ROOT / "tests/sim/checks.h").read_text())
    for checker, path, old_text, _ in mutations:
        if checker not in (*checkers, UNIT_TESTS):
            yield f"{path}: checks.h has no checker named {checker!r}"
        if not path.endswith(".cpp") or not (ROOT / path).is_file():
            yield f"{path}: no such .cpp file"
        elif (count := (ROOT / path).read_text().count(old_text)) != 1:
            yield f"{path}: {old_text!r} occurs {count} times, expected 1"


def run_in_build_directory(command):
    return subprocess.check_output(command, cwd=BUILD, text=True)


def build_mutant(target, path, old_text, new_text, directory):
    """Returns the path of the program `target`, rebuilt in `directory` with the mutation."""
    mutated_source, object_file, program = directory / path, directory / "a.o", directory / target
    mutated_source.parent.mkdir(parents=True)
    mutated_source.write_text((ROOT / path).read_text().replace(old_text, new_text))

    # The object file replaces a whole translation unit, so it needs that unit's other sources too.
    unit = next(unit for unit in load_translation_units(BUILD) if ROOT / path in unit.sources)
    sources = [mutated_source if source == ROOT / path else source for source in unit.sources]
    main_file = directory / "a.cpp"
    main_file.write_text("".join(f'#include "{source}"\n' for source in sources))
    run_in_build_directory(
        [unit.compiler, *unit.flags, "-w", "-O0", "-o", object_file, "-c", main_file]
    )

    # With the object file first, the linker does not load the original from its archive.
    link_command = run_in_build_directory(["ninja", "-t", "commands", "-s", target]).split("&&")[1]
    linker, *arguments = (a for a in shlex.split(link_command) if "--dependency-file" not in a)
    arguments[arguments.index("-o") + 1] = program
    run_in_build_directory([linker, object_file, *arguments])
    return program


def find_failing_seed(program, checker):
    for first_seed in range(1, MAX_SEEDS, SEEDS_PER_BATCH):
        command = [program, str(first_seed), str(SEEDS_PER_BATCH)]
        output = subprocess.run(command, capture_output=True, text=True).stdout
        if match := re.search(rf'^(seed \d+) violates "{checker}"', output, re.MULTILINE):
            return match[1]
    return None


def find_failing_unit_test(program):
    output = subprocess.run([program, "--gtest_fail_fast"], capture_output=True, text=True).stdout
    match = re.search(r"^\[  FAILED  \] (\S+)", output, re.MULTILINE)
    return match and match[1]


def run_mutation(mutation):
    """Returns the seed or unit test that detects `mutation`, or None."""
    checker, *change = mutation
    with tempfile.TemporaryDirectory() as directory:
        if checker == UNIT_TESTS:
            return find_failing_unit_test(build_mutant("unit_tests", *change, Path(directory)))
        return find_failing_seed(build_mutant("simulate", *change, Path(directory)), checker)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("filter", nargs="?", default="", help="part of a checker's name or a path")
    parser.add_argument(
        "--check", action="store_true", help="only check that each mutation matches the source"
    )
    arguments = parser.parse_args()
    selected = [entry for entry in MUTATIONS if any(arguments.filter in name for name in entry[:2])]
    if not selected:
        sys.exit(f"No mutation matches {arguments.filter!r}")
    if errors := list(find_outdated_entries(selected)):
        sys.exit("\n".join([*errors, "Update MUTATIONS in tests/sim/mutate.py."]))
    if arguments.check:
        return 0
    if not (BUILD / "simulate").exists():
        sys.exit("build/simulate does not exist. Run ./dev test first.")

    run_in_build_directory(["ninja", "simulate", "unit_tests"])
    detected_count = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as executor:
        failures = executor.map(run_mutation, selected)
        for (checker, path, old_text, _), failure in zip(selected, failures):
            detected_count += failure is not None
            result = f"detected by {failure}" if failure else "NOT DETECTED"
            print(f"{checker:22} {result:22} {path}: {old_text!r}", flush=True)
    print(f"{detected_count} of {len(selected)} detected")
    return 0 if detected_count == len(selected) else 1


if __name__ == "__main__":
    sys.exit(main())
