"""Works out a repository's language and test command from its files, without running any."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from nightcrew.project.survey.checkout import Checkout, Reader, Suite
from nightcrew.project.survey.node_project import NodeProject
from nightcrew.project.survey.python_project import PythonProject

_LANGUAGES = {
    "python": ("py",),
    "node": ("js", "jsx", "mjs", "cjs", "ts", "tsx", "vue", "svelte"),
    "rust": ("rs",),
    "jvm": ("java", "kt", "scala"),
    "go": ("go",),
    "c": ("c", "h", "cc", "cpp", "hpp"),
    "csharp": ("cs",),
    "ruby": ("rb",),
    "php": ("php",),
    "swift": ("swift",),
    "shell": ("sh",),
}
_NOT_THE_PROJECTS = re.compile(r"(^|/)(vendor|testdata|fixtures|[._][^/]*)/")
_MAKE_TARGET = re.compile(r"^(?:[\w.-]+ +)*test(?: +[\w.-]+)* *:(?!:?=)", re.MULTILINE)


class Survey:
    def __init__(self, root: Path, tracked: Sequence[str], read: Reader | None = None) -> None:
        self._checkout = Checkout(root, tracked, read)
        self._python, self._node = PythonProject(self._checkout), NodeProject(self._checkout)
        self._suffixes = Counter(PurePosixPath(path).suffix[1:] for path in tracked)
        sizes = {name: sum(self._suffixes[s] for s in own) for name, own in _LANGUAGES.items()}
        self._languages = sorted((n for n in sizes if sizes[n]), key=lambda name: -sizes[name])

    def suffixes(self) -> list[str]:
        """The file endings in use for the main language."""
        return [s for name in self._languages[:1] for s in _LANGUAGES[name] if self._suffixes[s]]

    def installed(self) -> list[str]:
        """What installing the project left in the checkout, and a fresh worktree would lack."""
        return [*self._python.installed(), *self._node.installed()]

    def suite(self, mounts: Callable[[], bool]) -> Suite | None:
        """The main language's tests, else a Makefile's, else those of any other language."""
        by_language: dict[str, Callable[[], Suite | None]] = {
            "python": self._python.suite,
            "node": lambda: self._node.suite(mounts),
            "rust": self._cargo,
            "jvm": self._jvm,
            "go": self._go,
        }
        detectors = [by_language.get(name) for name in (*self._languages, *by_language)]
        detectors.insert(1 if self._languages else 0, self._make)
        return next((suite for detect in detectors if detect and (suite := detect())), None)

    def _cargo(self) -> Suite | None:
        checkout = self._checkout
        if not (folders := self._folders_with("Cargo.toml")):
            return None
        manifest = f"{min(folders, key=len)}Cargo.toml"
        command = "cargo test" + " --workspace" * ("workspace" in checkout.parsed(manifest))
        if "/" in manifest:
            command += f" --manifest-path {shlex.quote(manifest)}"
        return Suite(command, checkout.patterns(manifest, ".cargo/config.toml"))

    def _jvm(self) -> Suite | None:
        if "pom.xml" in self._checkout.tracked:
            maven = "./mvnw" if "mvnw" in self._checkout.tracked else "mvn"
            return Suite(f"{maven} -B test", self._checkout.patterns("pom.xml", "mvnw"))
        builds = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
        if self._checkout.patterns(*builds):
            gradle = "./gradlew" if "gradlew" in self._checkout.tracked else "gradle"
            return Suite(f"{gradle} test", self._checkout.patterns(*builds, "gradlew"))
        return None

    def _go(self) -> Suite | None:
        """`./...` stops at the edge of a module."""
        checkout, modules = self._checkout, self._folders_with("go.mod")
        tests = [path for path in checkout.tracked if path.endswith("_test.go")]
        owners = {max(filter(test.startswith, modules), key=len, default="") for test in tests}
        if "go.work" in checkout.tracked:
            used = set(map(os.path.normpath, checkout.text("go.work").split()))
            modules = [folder for folder in modules if os.path.normpath(folder) in used]
            command = "go test " + " ".join(shlex.quote(f"./{folder}...") for folder in modules)
        else:
            # A module inside the root's has dependencies of its own, which few users download.
            modules = [""] if "" in modules else [f for f in modules if f in owners]
            each = (f"(cd {shlex.quote('./' + folder)} && go test ./...)" for folder in modules)
            command = "go test ./..." if modules == [""] else " && ".join(each)
        files = checkout.patterns("go.work", *(f"{folder}go.mod" for folder in modules))
        return Suite(command, files) if modules else None

    def _make(self) -> Suite | None:
        for name in ("GNUmakefile", "makefile", "Makefile"):
            if _MAKE_TARGET.search(self._checkout.text(name)):
                return Suite("make test", (f"/{name}",))
        return None

    def _folders_with(self, manifest: str) -> list[str]:
        folders = self._checkout.folders_with(manifest)
        return [
            name for name in folders if name.isprintable() and not _NOT_THE_PROJECTS.search(name)
        ]
