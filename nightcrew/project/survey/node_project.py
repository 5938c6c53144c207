"""Works out a JavaScript project's test command and installed packages."""

import os
import re
import shutil
from collections.abc import Callable
from typing import Any

from nightcrew.project.survey.checkout import Checkout, Suite, table

_CONFIGURATION = re.compile(r"((jest|vitest|playwright|ava)\.config|\.mocharc)(\.\w+)?")
_LOCKS = {"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock", "npm": "package-lock.json"}
# What Yarn installs in place of node_modules, or beside it.
_BY_YARN = (".pnp.cjs", ".pnp.loader.mjs", ".pnp.data.json")
_BY_YARN_INSIDE = (".yarn/cache", ".yarn/unplugged", ".yarn/install-state.gz")
_DEPENDENCIES = ("dependencies", "devDependencies")
# Task runners build what a task depends on, but Turborepo's --parallel ignores that.
_BUILDS = re.compile(r"\b(build|turbo(?!.*--parallel)|nx|wireit)\b")
_TEST = re.compile(r"(^|/)(tests?|__tests__)/.*\.[cm]?[jt]sx?$|\.(test|spec)\.[cm]?[jt]sx?$")
_VITE_SETTINGS = re.compile(r"(^|/)vite(st)?\.config\.\w+$")
_TYPE_CHECK = re.compile(r"\bvitest\b[^&|;\n]*--typecheck|\btypecheck:\s*\{[^}]*enabled:\s*true")
_TESTS_SAMPLED = 20


class NodeProject:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._package = checkout.parsed("package.json")
        self.scripts = _scripts(self._package)
        declared, _, version = str(self._package.get("packageManager")).partition("@")
        locked = (tool for tool, lock in _LOCKS.items() if lock in checkout.tracked)
        other = "pnpm" if "pnpm-workspace.yaml" in checkout.tracked else "npm"
        self._tool = declared if declared in _LOCKS else next(locked, other)
        self._berry = self._tool == "yarn" and (
            ".yarnrc.yml" in checkout.tracked or version[:2] not in ("", "1.")
        )

    def installed(self) -> list[str]:
        beside = (f"{folder}node_modules" for folder in self._checkout.folders_with("package.json"))
        return self._checkout.untracked(("node_modules", *beside, *_BY_YARN, *_BY_YARN_INSIDE))

    def links_to_itself(self) -> bool:
        """Whether what is installed names the checkout's own packages, or counts on its path."""
        return self._checkout.has(_BY_YARN[0]) or bool(self.installed() and self._shared())

    def install(self) -> str:
        locked = _LOCKS[self._tool] in self._checkout.tracked
        if self._tool == "npm":
            return f"npm {'ci' if locked else 'install'} --no-audit --no-fund"
        frozen = " --immutable" if self._berry else " --frozen-lockfile"
        return f"{self._program()} install{frozen * locked}"

    def suite(self, mounts: Callable[[], bool]) -> Suite | None:
        """`mounts` tells whether worktrees will appear at the checkout's path."""
        if not (command := self._for_each("test")):
            return None
        if self._needs_building() and (build := self._for_each("build")):
            command = f"{build} && {command}"
        if self.installed():
            needs_setup = self._tests_write_to_packages() or (
                self.links_to_itself() and not mounts()
            )
        else:
            packages = (self._package, *self._members().values())
            needs_setup = any(
                table(package, kind) for package in packages for kind in _DEPENDENCIES
            )
        names = sorted(filter(_CONFIGURATION.fullmatch, self._checkout.tracked))
        configuration = self._checkout.patterns("package.json", *names)
        return Suite(command, configuration, self.install() if needs_setup else None)

    def _program(self) -> str:
        pinned = "packageManager" in self._package and shutil.which("corepack")
        return f"corepack {self._tool}" if pinned and not shutil.which(self._tool) else self._tool

    def _for_each(self, script: str) -> str | None:
        """Runs the root's script, or else that of every package in the workspace that has it."""
        tool, run = self._program(), script if script == "test" else f"run {script}"
        if script in self.scripts:
            return f"{tool} {run}"
        members = self._members().values()
        having = [str(package.get("name")) for package in members if script in _scripts(package)]
        if not having:
            return None
        if self._tool == "npm":
            return f"npm {run} --workspaces --if-present"
        if self._tool == "pnpm":
            return f"{tool} --recursive run {script}"
        if self._berry:
            return f"{tool} workspaces foreach --all --topological run {script}"
        # Yarn 1 fails on a package that lacks the script.
        if len(having) == len(members):
            return f"{tool} workspaces run {script}"
        names = (name for name in having if re.fullmatch(r"[\w@/.-]+", name))
        return " && ".join(f"{tool} workspace {name} run {script}" for name in names)

    def _members(self) -> dict[str, dict[str, Any]]:
        """The packages of a workspace, by folder."""
        listed = self._package.get("workspaces")
        listed = table(listed).get("packages", listed)
        if not isinstance(listed, list):
            text = self._checkout.text("pnpm-workspace.yaml")
            block = re.search(r"^packages:(.*(\n([ #-].*)?)*)", text, re.MULTILINE)
            listed = re.findall(r"[!\w.*][\w@.*/-]*", re.sub("#.*", "", block[1])) if block else []
        globs = (re.escape(os.path.normpath(str(glob))) for glob in listed)
        pattern = "|".join(glob.replace(r"\*\*", ".+").replace(r"\*", "[^/]+") for glob in globs)
        return {
            folder: self._checkout.parsed(f"{folder}package.json")
            for folder in self._checkout.folders_with("package.json")
            if folder and re.fullmatch(pattern, folder[:-1])
        }

    def _shared(self) -> dict[str, dict[str, Any]]:
        """The packages of a workspace that another of them depends on."""
        members = self._members()
        packages = (self._package, *members.values())
        used = {name for each in packages for kind in _DEPENDENCIES for name in table(each, kind)}
        return {folder: each for folder, each in members.items() if str(each.get("name")) in used}

    def _tests_write_to_packages(self) -> bool:
        """Vitest's type check keeps a file in its own folder, which is read-only if carried."""
        packages = {"": self._package, **self._members()}
        scripts = "\n".join(_scripts(package).get("test", "") for package in packages.values())
        called = (self.scripts.get(word, "") for word in re.findall(r"[\w:-]+", scripts))
        settings = (path for path in self._checkout.tracked if _VITE_SETTINGS.search(path))
        return any(map(_TYPE_CHECK.search, (scripts, *called, *map(self._checkout.text, settings))))

    def _needs_building(self) -> bool:
        """Whether the tests load files that only a build makes, and do not build them."""
        if _BUILDS.search(f"{self.scripts.get('pretest')} {self.scripts.get('test')}"):
            return False
        if any(self._output(folder, package) for folder, package in self._shared().items()):
            return True
        if not (output := self._output("", self._package)):
            return False
        tests = sorted(filter(_TEST.search, self._checkout.tracked))[:_TESTS_SAMPLED]
        loads = re.compile(rf"""(require\(|from )['"](\.\./)*\.\.(/{re.escape(output)}\b|/?['"])""")
        return any(loads.search(self._checkout.text(test)) for test in tests)

    def _output(self, folder: str, package: dict[str, Any]) -> str | None:
        """The untracked folder that a package's entry point lies in."""
        entries = str([package.get(key) for key in ("main", "exports")])
        tops = re.findall(r"'(?:\./)?([\w-]+)/[^']*'", entries)
        return next((top for top in tops if not self._checkout.tracks(folder + top)), None)


def _scripts(package: dict[str, Any]) -> dict[str, str]:
    return {
        name: script
        for name, script in table(package, "scripts").items()
        if isinstance(script, str) and script.strip() and "no test specified" not in script
    }
