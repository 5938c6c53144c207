"""The dependencies that a manifest or a lock file declares, apart from all else that it says."""

import ast
import configparser
import fnmatch
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

Ecosystem = Literal["python", "node", "vendor"]


class Dependency(NamedTuple):
    """With no name, `versions` is an entry that is not understood, so any edit of it counts."""

    name: str
    versions: str
    # What else it asks for, which no installed version can be compared with: extras, or a URL.
    more: str = ""


_Found = Iterator[Dependency]


def ecosystem_of(path: str) -> Ecosystem | None:
    return next((kind for kind, _ in _readers(path)), None)


def declared(path: str, text: str) -> set[Dependency]:
    _, read = next(_readers(path))
    try:
        return set(read(text)) if text.strip() else set()
    except (ValueError, SyntaxError, TypeError, AttributeError, KeyError, configparser.Error):
        return {Dependency("", text)}


def _requirements(lines: Iterable[object]) -> _Found:
    for line in lines:
        try:
            found = Requirement(str(line))
        except InvalidRequirement:
            yield Dependency("", str(line))
        else:
            more = found.url or ",".join(sorted(found.extras))
            yield Dependency(canonicalize_name(found.name), str(found.specifier), more)


def _requirements_file(text: str) -> _Found:
    lines = re.sub(r"\\\r?\n", " ", text).splitlines()
    bare = (re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip() for line in lines)
    return _requirements(filter(None, bare))


def _table(entries: dict[str, Any]) -> _Found:
    """As Poetry and Pipenv write it."""
    for name, entry in entries.items():
        keys = entry if isinstance(entry, dict) else {"version": entry}
        more = str(keys.get("git") or keys.get("url") or "") + str(keys.get("rev") or "")
        more = more or ",".join(sorted(keys.get("extras", ())))
        if name != "python":
            yield Dependency(canonicalize_name(name), str(keys.get("version", "")), more)


def _pyproject(text: str) -> _Found:
    file = tomllib.loads(text)
    project, tools = file.get("project", {}), file.get("tool", {})
    uv, poetry = tools.get("uv", {}), tools.get("poetry", {})
    hatch = tools.get("hatch", {}).get("envs", {}).values()
    lists = (
        project.get("dependencies", ()),
        *project.get("optional-dependencies", {}).values(),
        *file.get("dependency-groups", {}).values(),
        *tools.get("pdm", {}).get("dev-dependencies", {}).values(),
        *(env.get(key, ()) for env in hatch for key in ("dependencies", "extra-dependencies")),
        *(uv.get(f"{kind}-dependencies", ()) for kind in ("dev", "constraint", "override")),
    )
    yield from _requirements(line for lines in lists for line in lines if isinstance(line, str))
    yield from (Dependency("", str(source)) for source in uv.get("sources", {}).items())
    for group in (poetry, *poetry.get("group", {}).values()):
        yield from _table(group.get("dependencies", {}) | group.get("dev-dependencies", {}))


def _setup_cfg(text: str) -> _Found:
    file = configparser.ConfigParser(interpolation=None)
    file.read_string(text)
    extras = file["options.extras_require"].values() if "options.extras_require" in file else ()
    return _requirements_file(
        "\n".join([file.get("options", "install_requires", fallback=""), *extras])
    )


def _setup_py(text: str) -> _Found:
    """The strings in lists that are given as requirements, directly or by a variable."""
    nodes = list(ast.walk(ast.parse(text)))
    keywords = ("install_requires", "extras_require", "tests_require")
    values = [n.value for n in nodes if isinstance(n, ast.keyword) and n.arg in keywords]
    names = {n.id for value in values for n in ast.walk(value) if isinstance(n, ast.Name)}
    values += (
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in names
    )
    lists = (n for value in values for n in ast.walk(value) if isinstance(n, ast.List | ast.Tuple))
    return _requirements(
        n.value for each in lists for n in each.elts if isinstance(n, ast.Constant)
    )


def _pipfile(text: str) -> _Found:
    file = tomllib.loads(text)
    return _table(file.get("packages", {}) | file.get("dev-packages", {}))


def _pipfile_lock(text: str) -> _Found:
    file = json.loads(text)
    return _table(file.get("default", {}) | file.get("develop", {}))


def _python_lock(text: str) -> _Found:
    for package in tomllib.loads(text).get("package", ()):
        source = package.get("source", {})
        # The project itself is tested from the worktree, whatever its version.
        if not {"editable", "virtual"} & source.keys():
            more = source.get("git") or source.get("resolved_reference") or ""
            yield Dependency(canonicalize_name(package["name"]), f"=={package['version']}", more)


def _package_json(text: str) -> _Found:
    file = json.loads(text)
    for kind in ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies"):
        yield from (Dependency(name, str(wanted)) for name, wanted in file.get(kind, {}).items())
    forced = (file.get("overrides"), file.get("resolutions"), file.get("pnpm", {}).get("overrides"))
    yield from (
        Dependency("", json.dumps(entry)) for each in forced for entry in (each or {}).items()
    )


def _package_lock(text: str) -> _Found:
    file = json.loads(text)
    packages = file.get("packages") or {
        f"node_modules/{k}": v for k, v in file["dependencies"].items()
    }
    for place, package in packages.items():
        if "node_modules/" in place and not package.get("link"):
            yield Dependency(place.removeprefix("node_modules/"), package.get("version", ""))


def _lines_with_versions(text: str) -> _Found:
    lines = (line.strip() for line in text.splitlines())
    return (Dependency("", line) for line in lines if re.search(r"^[^#]*\d\.\d", line))


_READERS: tuple[tuple[str, Ecosystem, Callable[[str], _Found]], ...] = (
    ("*requirements*.txt *requirements*.in constraints*.txt", "python", _requirements_file),
    ("reqs*.txt *[-_]reqs.txt reqs/*.txt", "python", _requirements_file),
    ("requirements/*.txt requirements/*.in requirements/*/*.txt", "python", _requirements_file),
    ("pyproject.toml", "python", _pyproject),
    ("setup.cfg", "python", _setup_cfg),
    ("setup.py", "python", _setup_py),
    ("Pipfile", "python", _pipfile),
    ("Pipfile.lock", "python", _pipfile_lock),
    ("uv.lock poetry.lock pdm.lock", "python", _python_lock),
    ("package.json", "node", _package_json),
    ("package-lock.json npm-shrinkwrap.json", "node", _package_lock),
    ("pnpm-lock.yaml pnpm-workspace.yaml yarn.lock bun.lock", "node", _lines_with_versions),
    ("composer.json composer.lock Gemfile Gemfile.lock", "vendor", _lines_with_versions),
)


def _readers(path: str) -> Iterator[tuple[Ecosystem, Callable[[str], _Found]]]:
    parts = path.split("/")
    for globs, ecosystem, read in _READERS:
        endings = (("/".join(parts[-1 - glob.count("/") :]), glob) for glob in globs.split())
        if any(fnmatch.fnmatchcase(ending, glob) for ending, glob in endings):
            yield ecosystem, read
