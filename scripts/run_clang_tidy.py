"""Runs clang-tidy on source files, parsing the system headers once for each target.

There are two passes:

1. Every check runs on the concatenation of a target's sources. A unity source would not do,
   because some checks and compiler warnings ignore code outside the main file.
2. Each source is parsed alone, with the system headers precompiled. This reports what another
   source of the target can hide: a missing project header, or an unused declaration.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from translation_units import ROOT, load_translation_units

PER_FILE_CHECKS = "-*,clang-diagnostic-*,misc-unused-using-decls"
# C headers are not precompiled: they parse quickly, and some depend on the includer's macros.
PRECOMPILED_INCLUDE = re.compile(r"^#include <(\w+|(?:boost|gtest)/.+)>", re.MULTILINE)


def run_tool(command: list[str]) -> str:
    """Returns the diagnostics of `command`, or an empty string if it succeeds."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode == 0:
        return ""
    return result.stdout or f"{command[0]} exited with status {result.returncode}\n"


def run_clang_tidy(source: Path, options: list[str], flags: list[str]) -> str:
    return run_tool(["clang-tidy-22", "--quiet", *options, str(source), "--", *flags])


def check_concatenation(sources: list[Path], flags: list[str]) -> str:
    """Runs pass 1, and returns its diagnostics with their original paths and line numbers."""
    lines = [
        (f"{source}:{number}", text)
        for source in sources
        for number, text in enumerate(source.read_text().split("\n"), start=1)
    ]
    # The path exists only in the overlay. It selects the .clang-tidy file that covers `sources`.
    virtual_path = sources[0].with_name("concatenated_sources.cpp")
    with tempfile.TemporaryDirectory() as directory:
        contents = Path(directory, "contents.cpp")
        contents.write_text("\n".join(text for _, text in lines))
        mapping = {"type": "file", "name": str(virtual_path), "external-contents": str(contents)}
        overlay = Path(directory, "overlay.json")
        overlay.write_text(
            json.dumps({"version": 0, "use-external-names": False, "roots": [mapping]})
        )
        output = run_clang_tidy(virtual_path, [f"--vfsoverlay={overlay}"], flags)
    location = re.escape(str(virtual_path)) + r":(\d+)"
    return re.sub(location, lambda match: lines[int(match[1]) - 1][0], output)


def precompile_system_headers(sources: list[Path], flags: list[str], output: Path) -> str:
    """Precompiles the C++ library headers that at least two files beside `sources` include."""
    directories = {source.parent for source in sources}
    files = [*sources, *(header for directory in directories for header in directory.glob("*.h"))]
    counts = Counter(
        name for file in files for name in PRECOMPILED_INCLUDE.findall(file.read_text())
    )
    # Asio 1.81 uses std::exchange without including <utility>.
    names = ["utility", "chrono", *sorted(name for name, count in counts.items() if count > 1)]
    header = output.with_suffix(".h")
    header.write_text("".join(f"#include <{name}>\n" for name in names))
    options = ["-fpch-instantiate-templates", "-x", "c++-header", str(header), "-o", str(output)]
    return run_tool(["clang++-22", *flags, *options])


def check_targets(targets: list[tuple[list[Path], list[str]]]) -> list[str]:
    """Runs both passes on each (sources, flags) pair, and returns the diagnostics."""
    all_sources = [source for sources, _ in targets for source in sources]
    common_flags = [flag for flag in targets[0][1] if all(flag in flags for _, flags in targets)]
    job_count = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(job_count) as executor:
        pch = Path(directory, "system_headers.pch")
        precompilation = executor.submit(precompile_system_headers, all_sources, common_flags, pch)
        jobs = [executor.submit(check_concatenation, *target) for target in targets]
        if not precompilation.result():
            options = [f"--checks={PER_FILE_CHECKS}"]
            # GoogleTest's header defines a macro that its CMake target also defines.
            pch_flags = ["-include-pch", str(pch), "-Wno-macro-redefined"]
            jobs += [
                executor.submit(run_clang_tidy, source, options, flags + pch_flags)
                for sources, flags in targets
                for source in sources
            ]
        return [output for job in [precompilation, *jobs] if (output := job.result())]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build-directory", type=Path, default=ROOT / "build")
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()
    selected = {source.resolve() for source in arguments.sources}
    # By default clang uses the standard library of Debian's older GCC.
    libgcc = subprocess.check_output(["g++", "-print-libgcc-file-name"], text=True)
    clang_flags = [f"--gcc-install-dir={Path(libgcc).parent}", "-Wno-unknown-warning-option"]

    targets = []
    for unit in load_translation_units(arguments.build_directory):
        if sources := [source for source in unit.sources if source in selected]:
            # A precompiled header is valid only at the optimisation level it was built with.
            flags = [flag for flag in unit.flags if not flag.startswith("-O")]
            targets.append((sources, flags + clang_flags))
    if unknown := selected.difference(*(sources for sources, _ in targets)):
        sys.exit(f"No CMake target compiles {', '.join(sorted(map(str, unknown)))}")
    diagnostics = check_targets(targets)
    print(*diagnostics, sep="", end="")
    return 1 if diagnostics else 0


if __name__ == "__main__":
    sys.exit(main())
