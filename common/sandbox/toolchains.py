"""Works out from PATH which folders the user's toolchains need, and no more of their home."""

import os
import pwd
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# A folder with one of these is one tool's installation, and holds nothing else.
_INSTALLATION_MARKS = (
    *("pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "lib/jvm.cfg", "pkg/tool"),
    *("bin/m2.conf", "lib/gradle-launcher-*.jar", "Cellar"),
)
# Any other prefix may keep credentials beside these, as ~/.cargo does.
_PREFIX_PARTS = ("lib", "lib64", "libexec", "include", "share")
_MIXED_IN_HOME = (".local", ".local/share", ".local/state", ".config", ".cache", ".cargo")
_MIXED = ("/tmp", "/var", "/var/tmp", "/run", "/home")
# The package manager's own folders: large, and their links stay within the system.
_PACKAGED = (Path("/usr/bin"), Path("/usr/sbin"), Path("/bin"), Path("/sbin"))
# What a tool has downloaded, and needs when it has no network: the tool, the place in a home, and
# the variables that move it, each with the path below its value.
_CACHES: tuple[tuple[str, str, dict[str, str]], ...] = (
    ("cargo", ".cargo/registry", {"CARGO_HOME": "registry"}),
    ("cargo", ".cargo/git", {"CARGO_HOME": "git"}),
    ("mvn", ".m2/repository", {}),
    ("go", "go/pkg/mod", {"GOMODCACHE": "", "GOPATH": "pkg/mod"}),
    # The release of a package manager that package.json pins.
    ("corepack", ".cache/node/corepack", {"COREPACK_HOME": "", "XDG_CACHE_HOME": "node/corepack"}),
    ("pnpm", ".local/share/pnpm/.tools", {"PNPM_HOME": ".tools", "XDG_DATA_HOME": "pnpm/.tools"}),
    ("yarn", ".yarn/berry/cache", {"XDG_DATA_HOME": "yarn/berry/cache"}),
)


def user_homes() -> list[Path]:
    homes = [os.environ.get("HOME", "")]
    with suppress(KeyError):
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    return [Path(os.path.realpath(home)) for home in homes if os.path.isabs(home)]


def is_mixed(path: Path) -> bool:
    """Whether a folder holds unrelated things, and so is never shown unless the user names it."""
    real = Path(os.path.realpath(path))
    mixed = [home / name for home in user_homes() for name in _MIXED_IN_HOME]
    return any(folder.is_relative_to(real) for folder in (*mixed, *map(Path, _MIXED)))


def is_installation(folder: Path) -> bool:
    with suppress(OSError):
        if folder.name == "node_modules":
            return True
        if (folder / "shims").is_dir():
            return (folder / "versions").is_dir() or (folder / "installs").is_dir()
        return any(any(folder.glob(mark)) for mark in _INSTALLATION_MARKS)
    return False


class Toolchains:
    """What this process's PATH leads to."""

    def __init__(self, *, confined: bool) -> None:
        self.paths: list[Path] = []
        self.variables: dict[str, str] = {}
        # What a home needs while the network is closed, by its place there.
        self.offline: dict[str, Path] = {}

        folders = [Path(entry) for entry in dict.fromkeys(os.get_exec_path())]
        folders = [folder for folder in folders if folder.is_absolute() and os.path.isdir(folder)]
        for folder in folders:
            self.paths += needs(folder)
        for name in ("JAVA_HOME", "GOROOT"):
            if os.path.isabs(value := os.environ.get(name, "")):
                self.paths += needs(Path(value, "bin"))
        for home in user_homes()[:1]:
            self._point_back(home, folders)
        if confined and any(map(shutil.which, ("yarn", "corepack"))):
            self.offline[".yarnrc"] = Path(__file__).with_name("startup") / "yarnrc"

    def _point_back(self, home: Path, folders: list[Path]) -> None:
        """Lead tools that look under HOME to their installation in the user's real one."""

        def on_path(tool: str) -> bool:
            return any(os.path.exists(folder / tool) for folder in folders)

        for tool, name, default in (
            ("rustup", "RUSTUP_HOME", ".rustup"),
            ("asdf", "ASDF_DATA_DIR", ".asdf"),
        ):
            if on_path(tool) and os.path.isdir(root := os.environ.get(name) or home / default):
                self.variables[name] = os.path.abspath(root)
                self.paths.append(Path(self.variables[name]))
        if any(Path(os.path.realpath(folder)) == home / ".local/bin" for folder in folders):
            self.variables["PYTHONUSERBASE"] = str(home / ".local")
            self.paths += home.glob(".local/lib/python*")
        for tool, name, variables in _CACHES:
            roots = ((os.environ.get(key, "").split(":")[0], end) for key, end in variables.items())
            places = (*(Path(root, end) for root, end in roots if os.path.isabs(root)), home / name)
            if on_path(tool) and (cache := next(filter(os.path.isdir, places), None)):
                self.offline[name] = cache


def needs(programs: Path) -> list[Path]:
    """The paths that the programs in one folder need in order to run."""
    if programs in _PACKAGED:
        return []
    found = [*_around(programs)]
    neighbourhoods = {Path(os.path.realpath(programs)), *_PACKAGED}
    with suppress(OSError), os.scandir(programs) as entries:
        for link in entries:
            if link.is_symlink() and os.path.isfile(link) and os.access(link, os.X_OK):
                found.append(Path(link))
                folder = Path(os.path.realpath(link)).parent
                if folder not in neighbourhoods:
                    neighbourhoods.add(folder)
                    found += [p for p in folder.parents if p.name == "node_modules"]
                    found += _around(folder) if folder.name == "bin" else ()
    return found


def _around(programs: Path) -> Iterator[Path]:
    """A folder of programs with the installation that it belongs to."""
    yield programs
    for prefix in {programs.parent, Path(os.path.realpath(programs)).parent}:
        if is_mixed(prefix):
            continue
        if is_installation(prefix):
            yield prefix
            yield from _interpreter(prefix)
        elif programs.name in ("bin", "sbin"):
            yield from (prefix / part for part in _PREFIX_PARTS)


def _interpreter(venv: Path) -> Iterator[Path]:
    """The Python that a virtual environment was made from, by every name it is known under."""
    try:
        settings = (venv / "pyvenv.cfg").read_text(errors="surrogateescape")
    except OSError:
        return
    python = venv / "bin" / "python"
    yield python
    named = re.findall(r"^home\s*=\s*(/.*?)\s*$", settings, re.MULTILINE)
    for folder in {Path(os.path.realpath(python)).parent, *map(Path, named)}:
        if folder not in _PACKAGED and is_installation(folder.parent):
            yield from (folder, folder.parent)
