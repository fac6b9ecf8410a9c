"""Reads CMake's compilation database, resolving each unity source to the files it includes."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class TranslationUnit:
    compiler: str
    flags: list[str]  # Without the input and output arguments.
    main_file: Path
    sources: list[Path]  # The files that `main_file` includes if it is a unity source, else itself.


def load_translation_units(build_directory: Path) -> list[TranslationUnit]:
    units = []
    for entry in json.loads((build_directory / "compile_commands.json").read_text()):
        compiler, *arguments = shlex.split(entry["command"])
        main_file = Path(entry["file"])
        sources = [main_file]
        if main_file.parent.name == "Unity":
            # CMake writes each path relative to the top source directory or to the unity source.
            paths = re.findall(r'^#include "(.+)"$', main_file.read_text(), re.MULTILINE)
            sources = [
                ((main_file.parent if path.startswith(".") else ROOT) / path).resolve()
                for path in paths
            ]
        flags = arguments[: arguments.index("-o")]
        units.append(TranslationUnit(compiler, flags, main_file, sources))
    return units
