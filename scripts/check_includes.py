"""check_includes.py FILE... checks that each file's #include directives respect the layers.

Paths are relative to the top of the repository. Tests and benchmarks may include anything.
"""

import posixpath
import re
import sys
from pathlib import Path

# Lowest first. A file may include its own layer and the layers before it.
LAYERS = [
    "proxy/base/",
    "proxy/protocol/",
    "proxy/stats/",
    "routing/",
    "patterns/",
    "proxy/tls/",
    "proxy/config/",
    "proxy/worker/",
    "proxy/upstream/",
    "proxy/downstream/",
    "proxy/cluster/",
    "proxy/engine/",
    "proxy/io/",
    "proxy/admin/",
    "proxy/server/",
    "proxy/main.cpp",
]
PRODUCT_DIRECTORIES = ("proxy/", "routing/", "patterns/")
ROUTE_BUILDER = "proxy/engine/route_builder.cpp"
CODEC_DIRECTORIES = ("proxy/protocol/client/", "proxy/protocol/node/")
# For a layer, the lower directories that it may not include.
FORBIDDEN_DIRECTORIES = {
    "routing/": CODEC_DIRECTORIES,
    "patterns/": CODEC_DIRECTORIES,
    "proxy/downstream/": ("proxy/upstream/",),
}
ASIO_LAYERS = ("proxy/io/", "proxy/admin/", "proxy/server/")
# For the prefix of a library's headers, the only layers that may include them.
LIBRARY_LAYERS = {
    "boost/asio": ASIO_LAYERS,
    "boost/beast": ASIO_LAYERS,  # Beast includes Asio.
    "yaml-cpp/": ("proxy/config/",),
}
INCLUDE_DIRECTIVE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def find_layer(path: str) -> str | None:
    return next((layer for layer in LAYERS if path.startswith(layer)), None)


def find_pattern(path: str) -> str | None:
    """Returns the subdirectory of patterns/ that contains `path`, if any."""
    match = re.match(r"patterns/[^/]+/", path)
    return match[0] if match else None


def find_violation(path: str, layer: str, header: str, is_quoted: bool) -> str | None:
    """Returns the rule that forbids `path`, a file of `layer`, to include `header`, if any."""
    if header != posixpath.normpath(header) or header.startswith(("../", "/")):
        return "the path must be relative to the top of the repository"
    for prefix, allowed_layers in LIBRARY_LAYERS.items():
        if header.startswith(prefix) and layer not in allowed_layers:
            return f"only {', '.join(allowed_layers)} may use this library"
    header_layer = find_layer(header)
    if header_layer is None:
        is_project_header = is_quoted or header.startswith((*PRODUCT_DIRECTORIES, "tests/"))
        return "the header is in no layer" if is_project_header else None
    if LAYERS.index(header_layer) > LAYERS.index(layer):
        return f"{header_layer} is a higher layer than {layer}"
    for directory in FORBIDDEN_DIRECTORIES.get(layer, ()):
        if header.startswith(directory):
            return f"{layer} may not depend on {directory}"
    pattern = find_pattern(header)
    if pattern and pattern != find_pattern(path) and path != ROUTE_BUILDER:
        return f"only {pattern} and {ROUTE_BUILDER} may include this pattern's headers"
    return None


def check_file(path: str) -> list[str]:
    """Returns an error message for each violation in the file at `path`."""
    if not path.startswith(PRODUCT_DIRECTORIES):
        return []
    layer = find_layer(path)
    if layer is None:
        return [f"{path}: the file is in no layer; add its directory to LAYERS"]
    errors = []
    for line_number, line in enumerate(Path(path).read_text().splitlines(), start=1):
        match = INCLUDE_DIRECTIVE.match(line)
        if match and (violation := find_violation(path, layer, match[2], match[1] == '"')):
            errors.append(f"{path}:{line_number}: includes {match[2]}: {violation}")
    return errors


def main(paths: list[str]) -> int:
    errors = [error for path in paths for error in check_file(posixpath.normpath(path))]
    for error in errors:
        print(error)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
