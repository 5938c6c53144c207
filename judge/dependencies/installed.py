"""What a carried folder has installed, and whether a version is one that a manifest asks for."""

import json
import re
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from judge.dependencies.manifests import Ecosystem

_RANGE = re.compile(r"(\^|~|)v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(?:\.[x*])*")


def ecosystem_in(folder: Path) -> Ecosystem | None:
    if (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir():
        return "python"
    if folder.name == "node_modules":
        return "node"
    return "vendor" if "vendor" in folder.parts[-2:] else None


def python_packages(folder: Path) -> dict[str, str]:
    found = (info.stem.split("-") for info in folder.glob("lib/*/site-packages/*-*.*-info"))
    return {canonicalize_name(name): version for name, version, *_ in found}


def node_package(folder: Path, name: str) -> str | None:
    if {"..", ""} & {*name.split("/")}:
        return None
    try:
        return str(json.loads((folder / name / "package.json").read_bytes())["version"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def satisfies(version: str, wanted: str) -> bool:
    """`wanted` is as pip, Poetry or npm write it. What is not understood is not satisfied."""
    return wanted == version or any(_within(version, each.strip()) for each in wanted.split("||"))


def _within(version: str, wanted: str) -> bool:
    if wanted in ("", "*") or wanted.startswith("workspace:"):
        return True
    if found := _RANGE.fullmatch(wanted):
        sign, numbers = found[1], [n for n in found.groups()[1:] if n]
        first_nonzero = next((i for i, n in enumerate(numbers, 1) if int(n)), len(numbers))
        fixed = {"^": first_nonzero, "~": 2, "": 3}[sign]
        wanted = f">={'.'.join(numbers)},=={'.'.join(numbers[:fixed])}.*"
    try:
        allowed = SpecifierSet(re.sub(r"(?<=\d)\s+(?=[<>])", ",", wanted))
        return allowed.contains(version, prereleases=True)
    except (InvalidSpecifier, ValueError):
        return False
