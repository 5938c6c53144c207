"""Holds a change's dependencies against those that the gate would run with."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from common.base.text import one_line, some
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Rejection
from common.test_sources.revision import Revision
from judge.dependencies import installed
from judge.dependencies.manifests import Dependency, Ecosystem, declared, ecosystem_of


class DependencyComparison(NamedTuple):
    rejection: Rejection | None = None
    # Manifests whose new dependencies nothing is known to install, or to lack.
    uninstalled: tuple[str, ...] = ()


def compare(run_spec: RunSpec, manifests: Iterable[Revision]) -> DependencyComparison:
    uninstalled = []
    for path, before, after in manifests:
        old, new, ecosystem = declared(path, before), declared(path, after), ecosystem_of(path)
        assert ecosystem
        if old == new:
            continue
        carried = _carried_for(run_spec, path, ecosystem)
        folders = carried or _environment(run_spec, ecosystem)
        version_of = _versions(folders.values(), ecosystem)
        # It may list what another environment installs, such as the one that builds the docs.
        names = [each.name for each in old if each.name]
        if not folders or (names and not any(map(version_of, names))):
            uninstalled += [one_line(path)] * (not (carried or run_spec.setup))
        elif differences := list(_differences(old, new, version_of)):
            where = some(list(folders))
            source, remedy = (
                (f"the carried {where}", f"do not carry {where}")
                if carried
                else (where, "have the gate use what that makes")
            )
            reason = (
                f"it changes the dependencies in {one_line(path)}, but the gate would run with "
                f"those in {source}, and so verify nothing. Set repo.setup to the command that "
                f"installs them, and {remedy}"
            )
            return DependencyComparison(
                Rejection("dependencies", reason, "\n".join(differences[:50]), (path,))
            )
    return DependencyComparison(uninstalled=tuple(uninstalled))


def _carried_for(run_spec: RunSpec, manifest: str, ecosystem: Ecosystem) -> dict[str, Path]:
    """The nearest first. In a workspace, one folder at the top serves every package."""
    checkout, place = run_spec.source.checkout, PurePosixPath(manifest)
    if not checkout:
        return {}
    carried = {name: Path(checkout, name) for name in sorted(run_spec.source.carry, key=len)[::-1]}
    fitting = {n: f for n, f in carried.items() if installed.ecosystem_in(f) == ecosystem}
    above = {n: f for n, f in fitting.items() if PurePosixPath(n).parent in place.parents}
    return above or fitting


def _environment(run_spec: RunSpec, ecosystem: Ecosystem) -> dict[str, Path]:
    """The Python environment that is not carried, and that a gate with no network has to use."""
    box, gate = run_spec.mission.sandbox, run_spec.mission.judge.gate
    if ecosystem != "python" or run_spec.setup or box.network or box.hosts or box.kind == "none":
        return {}
    named = (name for name in box.read if name in gate)
    active = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    for name in (*named, *active, *box.read):
        if installed.ecosystem_in(folder := Path(os.path.expanduser(name))) == "python":
            return {name: folder}
    return {}


def _versions(folders: Iterable[Path], ecosystem: Ecosystem) -> Callable[[str], str | None]:
    nearest = list(folders)
    if nearest and ecosystem == "python":
        return installed.python_packages(nearest[0]).get
    return lambda name: next(filter(None, (installed.node_package(f, name) for f in nearest)), None)


def _differences(
    old: set[Dependency], new: set[Dependency], version_of: Callable[[str], str | None]
) -> Iterator[str]:
    had, has = ({each.name for each in side if each.name} for side in (old, new))
    for each in sorted(old ^ new):
        if not each.name:
            yield f"{'Added' if each in new else 'Removed'}: {one_line(each.versions)}"
            continue
        version, wanted = version_of(each.name), one_line(" ".join(filter(None, each)))
        if each in old:
            if version and each.name not in has:
                yield f"{each.name} is no longer wanted, and {version} is still installed"
        elif not version:
            if each.name not in had:
                yield f"{wanted} is wanted, and is not installed"
        elif not installed.satisfies(version, each.versions) or (
            each.more and each.more not in {other.more for other in old if other.name == each.name}
        ):
            yield f"{wanted} is wanted, and {version} is installed"
