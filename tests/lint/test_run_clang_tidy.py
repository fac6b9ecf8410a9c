"""scripts/run_clang_tidy.py reports each family of checks, at the original file and line."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A trailing comment names the diagnostic that is expected on its line.
FILES = {
    "shared.h": """\
#pragma once
namespace library { int get_count(); }
int BadName();  // readability-identifier-naming
""",
    "first.cpp": """\
#include "proxy/shared.h"
using library::get_count;  // misc-unused-using-decls
int* get_null() { return 0; }  // modernize-use-nullptr
""",
    "second.cpp": """\
#include "proxy/shared.h"
using library::get_count;
constexpr int kUnused = 1;  // clang-diagnostic-unused-const-variable
double get_half() { return 2.0 * (get_count() / 2); }  // bugprone-integer-division
bool is_equal(int value) { return value < 1 && value < 1; }  // misc-redundant-expression
char* to_pointer(long address) { return (char*)address; }  // performance-no-int-to-ptr
int sum_values(int (&values)[4]) {
  int sum = 0;
  for (int index = 0; index < 4; ++index) sum += values[index];  // modernize-loop-convert
  return sum;
}
""",
    "third.cpp": """\
int call_undeclared() { return library::get_count(); }  // clang-diagnostic-error
""",
}


def test_reports_every_planted_violation(tmp_path):
    shutil.copy(ROOT / ".clang-tidy", tmp_path)
    for name in ("proxy", "Unity"):
        (tmp_path / name).mkdir()
    for name, text in FILES.items():
        (tmp_path / "proxy" / name).write_text(text)
    sources = sorted(tmp_path.glob("proxy/*.cpp"))
    unity_source = tmp_path / "Unity/unity.cxx"
    unity_source.write_text("".join(f'#include "{source}"\n' for source in sources))
    command = f"c++ -I{tmp_path} -std=c++23 -Wall -o unity.o -c {unity_source}"
    database = [{"command": command, "file": str(unity_source)}]
    (tmp_path / "compile_commands.json").write_text(json.dumps(database))

    script = ROOT / "scripts/run_clang_tidy.py"
    result = subprocess.run(
        [sys.executable, script, "--build-directory", tmp_path, *sources],
        capture_output=True,
        text=True,
    )

    expected = {
        (name, str(number), line.split("// ")[1])
        for name, text in FILES.items()
        for number, line in enumerate(text.splitlines(), start=1)
        if "// " in line
    }
    reported = set(re.findall(r"/([\w.]+):(\d+):\d+: error: .* \[([\w-]+)", result.stdout))
    assert reported == expected, result.stdout + result.stderr
    assert result.returncode == 1
