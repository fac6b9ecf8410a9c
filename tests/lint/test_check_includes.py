"""scripts/check_includes.py rejects each kind of forbidden include, and accepts the others."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check_includes.py"


def run_check(root, path, header):
    file = root / path
    file.parent.mkdir(parents=True)
    file.write_text(f"// Line 1.\n#include {header}\n")
    return subprocess.run([sys.executable, SCRIPT, path], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(
    "path, header",
    [
        ("proxy/base/a.h", "<vector>"),
        ("proxy/base/a.cpp", '"proxy/base/a.h"'),
        ("routing/placement/a.h", '"proxy/protocol/message.h"'),
        ("patterns/gutter/a.cpp", '"patterns/gutter/a.h"'),
        ("patterns/gutter/a.h", '"patterns/pattern.h"'),
        ("proxy/config/a.h", '"patterns/options.h"'),
        ("proxy/config/a.cpp", "<yaml-cpp/yaml.h>"),
        ("proxy/engine/route_builder.cpp", '"patterns/gutter/a.h"'),
        ("proxy/cluster/a.h", '"proxy/upstream/a.h"'),
        ("proxy/admin/a.cpp", "<boost/asio/post.hpp>"),
        ("proxy/main.cpp", '"proxy/server/server.h"'),
        ("tests/unit/a.cpp", '"patterns/gutter/a.h"'),
    ],
)
def test_accepts_allowed_include(tmp_path, path, header):
    result = run_check(tmp_path, path, header)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    "path, header, expected_message",
    [
        ("proxy/base/a.h", '"proxy/protocol/message.h"', "higher layer"),
        ("routing/a.cpp", "<patterns/options.h>", "higher layer"),
        ("proxy/upstream/a.h", '"proxy/downstream/a.h"', "higher layer"),
        ("proxy/downstream/a.h", '"proxy/upstream/a.h"', "may not depend on proxy/upstream/"),
        ("routing/a.h", '"proxy/protocol/client/a.h"', "may not depend on proxy/protocol/client/"),
        ("patterns/a.h", '"proxy/protocol/node/a.h"', "may not depend on proxy/protocol/node/"),
        ("proxy/engine/route_builder.h", '"patterns/gutter/a.h"', "this pattern's headers"),
        ("patterns/stampede/a.cpp", '"patterns/gutter/a.h"', "this pattern's headers"),
        ("patterns/options.h", '"patterns/gutter/a.h"', "this pattern's headers"),
        ("proxy/engine/a.cpp", "<boost/asio.hpp>", "may use this library"),
        ("proxy/main.cpp", "<boost/beast/http.hpp>", "may use this library"),
        ("proxy/server/a.cpp", "<yaml-cpp/yaml.h>", "may use this library"),
        ("proxy/base/a.cpp", '"../engine/engine.h"', "relative to the top"),
        ("proxy/base/a.cpp", '"proxy/base/../engine/engine.h"', "relative to the top"),
        ("proxy/engine/a.cpp", '"tests/sim/clock.h"', "header is in no layer"),
    ],
)
def test_rejects_forbidden_include(tmp_path, path, header, expected_message):
    result = run_check(tmp_path, path, header)
    assert result.returncode == 1
    assert result.stdout.startswith(f"{path}:2: includes {header[1:-1]}: ")
    assert expected_message in result.stdout


def test_rejects_file_in_unlisted_directory(tmp_path):
    result = run_check(tmp_path, "proxy/unlisted/a.h", "<vector>")
    assert result.returncode == 1
    assert "file is in no layer" in result.stdout
