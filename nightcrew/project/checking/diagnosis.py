"""Why a gate that may pass by hand fails in the sandbox.

It reads the gate's output, its scripts and the checkout. It runs no command and opens no
connection, so each cause is an inference.
"""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from common.base.text import clip, one_line, some, uncoloured
from common.domain.mission.scope import within
from common.git.command import as_the_user, git, names
from common.runtime.workspaces.workspace import Workspace
from common.sandbox.hidden import explain, line_to_add, unseen
from nightcrew.project.checking.closed_network import DENIED, ClosedNetwork
from nightcrew.project.project import Project
from nightcrew.project.survey.checkout import Checkout
from nightcrew.project.survey.node_project import NodeProject

_OUTPUT_BYTES = 400_000
_SCRIPT_BYTES = 50_000
_MOST_UNTRACKED = 500
MISSING = re.compile(
    r"No module named '?([\w.]+)|Cannot find (?:module|package) '([^']+)'"
    r"|([\w./-]+): (?:command )?not found"
)
_NO_REVISION = re.compile(r"(unknown|bad) revision|not a valid (object|commit|ref)", re.IGNORECASE)
_LOOKED_FOR = re.compile(
    r"no module|cannot (import|find|open)|not found|no such|\bENOENT|not exist|resolve|missing"
    r"|can't open|couldn't|could not|failed to|unable to",
    re.IGNORECASE,
)
# Left by tools and editors, and needed by no test.
_LITTER = re.compile(
    r"(^|/)(__pycache__|\.\w*cache|\.coverage.*|coverage|htmlcov|\.hypothesis|\.[tn]ox|\.idea|\.vscode"
    r"|\.DS_Store|target|\.benchmarks|\.turbo|nightcrew.*|.*\.(py[co]|log|swp|lock|egg-info))$"
)
_BUILT = re.compile(r"(^|/)(dist|build|lib|out|types|.*\.(so|node))$")
# A command has its own, or the shell sets them.
_REPLACED = re.compile(r"_|(OLD)?PWD|HOME|TMPDIR|SHLVL|PS\d|IFS|HOSTNAME|NIGHTCREW_\w+|\w")


def diagnose(project: Project, workspace: Workspace, output: str) -> str:
    """The causes that the evidence points to, each with its remedy; else what is different here."""
    case = _Case(project, workspace, output)
    causes = [
        *case.missing_files(),
        *case.hidden_paths(),
        *case.closed_network(),
        *case.variables(),
        *case.closed_folders(),
        *case.branches(),
    ] or [*case.missing_tools()]
    heading = "If it passes by hand, the likely cause:"
    if not causes:
        heading, causes = "Its output names no cause. If it passes by hand:", [*case.differences()]
    return "\n".join([heading, *(f"  - {cause}." for cause in causes)])


class _Case:
    def __init__(self, project: Project, workspace: Workspace, output: str) -> None:
        self._project, self._workspace, self._spec = project, workspace, workspace.sandbox.spec
        self._carry = project.run_spec.source.carry
        self._output = uncoloured(clip(output, _OUTPUT_BYTES))
        self._complaints = "\n".join(filter(_LOOKED_FOR.search, self._output.splitlines()))
        self._denied = "\n".join(filter(DENIED.search, self._output.splitlines()))
        repository, base = project.repository, project.run_spec.source.base
        self._checkout = Checkout(repository.root, repository.tracked(base))
        self._command = "\n".join(
            filter(None, (project.run_spec.smoke, project.mission.judge.gate))
        )
        self._scripts = "\n".join((self._command, *self._named_scripts()))
        self._untracked = self._list_untracked()

    def missing_files(self) -> Iterator[str]:
        asked = unseen(
            self._workspace.sandbox, self._workspace.place, self._scripts, ""
        ).uncommitted
        lacking = [
            path
            for path in self._untracked
            if _is_named(path, self._complaints) or any(within(name, [path]) for name in asked)
        ]
        if not lacking:
            return
        carry = line_to_add("repo", "carry", (*self._own_carry(), *lacking))
        yield f"Worktrees lack {_listed(lacking)}, which git does not track: {carry}"
        if built := [path for path in lacking if _BUILT.search(path)]:
            yield (
                f"If {_listed(built)} is built from code that tasks change, begin judge.gate with "
                "the build instead. A carried copy would hide their changes from the tests"
            )

    def hidden_paths(self) -> Iterator[str]:
        sandbox, place = self._workspace.sandbox, self._workspace.place
        found = unseen(sandbox, place, self._scripts, self._output)._replace(uncommitted=[])
        if advice := explain(sandbox, place, found):
            yield advice
        node = NodeProject(self._checkout)
        if not sandbox.mounts and node.links_to_itself() and not self._project.run_spec.setup:
            yield (
                "The links in node_modules lead to your checkout, since only bubblewrap can put "
                "the worktree there. Take out repo.carry and, "
                + line_to_add("repo", "setup", node.install())
            )

    def closed_network(self) -> list[str]:
        kind = self._workspace.sandbox.kind
        return ClosedNetwork(kind, self._spec, self._output, self._scripts, here=True).causes()

    def variables(self) -> Iterator[str]:
        words = set(re.findall(r"\w+", self._output))
        words |= set(re.findall(r"""(?:\$\{?|env\w*[.(\[ ](?:get\()?["']?)(\w+)""", self._scripts))
        if wanted := [name for name in self._withheld() if name in words]:
            yield f"The gate names {_listed(wanted)}, {self._passing_on(wanted)}"
        elif paths := [name for name in self._withheld() if self._leads_to_missing_module(name)]:
            yield f"The missing module is on {_listed(paths)}, {self._passing_on(paths)}"

    def branches(self) -> Iterator[str]:
        lines = "\n".join(filter(_NO_REVISION.search, self._output.splitlines()))
        words = set(re.findall(r"[\w/-]+(?:\.[\w/-]+)*", lines))
        refs = self._git("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes")
        if named := [name for name in refs.decode(errors="replace").split() if name in words]:
            yield (
                f"The gate asks git for {_listed(named)}, and worktrees have tags but no branches. "
                "Have it test everything, or name a tag or a commit"
            )

    def closed_folders(self) -> Iterator[str]:
        if written := [name for name in self._carry if f"{name}/" in self._denied]:
            remedy = "Make it with repo.setup in place of repo.carry"
            if any(name.endswith("node_modules") for name in written):
                install = line_to_add("repo", "setup", NodeProject(self._checkout).install())
                remedy = f"Take out repo.carry and, {install}"
            yield (
                f"The gate may write to {_listed(written)}, which is carried and so read-only. "
                + remedy
            )
        own = re.escape(str(self._workspace.place.scratch.parent))
        if self._workspace.sandbox.kind == "landlock" and re.search(
            r"(?<![\w/])/tmp/(?!nightcrew-)", re.sub(own, "", self._denied)
        ):
            yield "Landlock closes /tmp. Have the tests use $TMPDIR, or install bubblewrap"

    def missing_tools(self) -> Iterator[str]:
        if not (missing := MISSING.search(self._output)):
            return
        name = one_line(missing[missing.lastindex or 0])
        if re.search(r"/(dist|build|out)/", name):
            yield f"No build has made {name}. Begin judge.gate with the project's build"
        else:
            yield (
                f"{name} is not installed where the sandbox "
                "can see it. Install it in the checkout's .venv or node_modules and name that in "
                "repo.carry, put it on PATH, or install it with repo.setup"
            )

    def differences(self) -> Iterator[str]:
        if self._untracked:
            carry = line_to_add("repo", "carry", (*self._own_carry(), *self._untracked[:5]))
            yield f"Worktrees lack {_listed(self._untracked)}. If the gate needs that, {carry}"
        if read := self._read_by_the_code(self._withheld()):
            yield f"The repository reads {_listed(read)}, {self._passing_on(read)}"
        if self._workspace.sandbox.kind != "none":
            yield "Your home is hidden. sandbox.read shows more paths"
            if not self._spec.network:
                yield "The network is closed, this machine's services too. sandbox.network opens it"

    def _leads_to_missing_module(self, variable: str) -> bool:
        missing = MISSING.search(self._output)
        if variable not in ("PYTHONPATH", "NODE_PATH") or not missing or missing[3]:
            return False
        top = re.split(r"[./]", missing[1] or missing[2])[0]
        folders = (self._checkout.root / entry for entry in os.environ[variable].split(":"))
        files = (folder / f"{top}{end}" for folder in folders for end in ("", ".py", ".js"))
        return bool(top) and any(map(os.path.exists, files))

    def _own_carry(self) -> list[str]:
        """Submodules are carried unasked, and may not be named."""
        return [name for name in self._carry if name not in self._checkout.tracked]

    def _withheld(self) -> list[str]:
        """A model's key is for nightcrew, and no output may talk the user into passing it on."""
        mission, passes = self._project.mission, self._workspace.sandbox.passes
        keys = {"ANTHROPIC_API_KEY", "OPENAI_API_KEY", *mission.key_variables()}
        kept_back = (name for name in os.environ if not (passes(name) or name in keys))
        return sorted(name for name in kept_back if not _REPLACED.fullmatch(name))

    def _passing_on(self, variables: list[str]) -> str:
        secrets = sorted(set(variables).intersection(self._workspace.secrets.names.values()))
        return (
            "which your shell has and commands do not get (sandbox.env): "
            + line_to_add("sandbox", "env", (*self._spec.env, *variables))
            + f". Every command could then read the secret in {some(secrets)}" * bool(secrets)
        )

    def _read_by_the_code(self, variables: list[str]) -> list[str]:
        if not (plain := [name for name in variables if re.fullmatch(r"\w+", name, re.ASCII)]):
            return []
        pattern = rf"""(\$\{{?|[eE][nN][vV][a-z:]*[.(\[](get\()?["']?)({"|".join(plain)})\b"""
        base, spared = self._project.run_spec.source.base, (":!.*", ":!*.md", ":!*.rst")
        found = self._git("grep", "-I", "-h", "-o", "-E", pattern, base, "--", *spared)
        words = set(re.findall(r"\w+", found.decode(errors="replace")))
        return [name for name in plain if name in words]

    def _named_scripts(self) -> Iterator[str]:
        words = {os.path.normpath(word) for word in re.findall(r"[\w./-]+", self._command)}
        if "make" in words:
            words.add("Makefile")
        if words & {"npm", "pnpm", "yarn"}:
            scripts = NodeProject(self._checkout).scripts
            yield from (script for name, script in scripts.items() if name in words)
        yield from (self._checkout.text(name)[:_SCRIPT_BYTES] for name in sorted(words))

    def _list_untracked(self) -> list[str]:
        """The files and whole folders that the checkout has and the worktree lacks."""
        if self._project.repository.bare:
            return []
        listing = self._git("ls-files", "-z", "--others", "--directory", "--no-empty-directory")
        paths = (name.rstrip("/") for name in names(listing) if name.isprintable())
        present = (*self._carry, *(name.lstrip("/") for name in self._project.run_spec.sealed))
        return [
            path
            for path in paths
            if not (_LITTER.search(path) or within(path, present) or self._was_set_up(path))
        ][:_MOST_UNTRACKED]

    def _was_set_up(self, path: str) -> bool:
        return bool(self._project.run_spec.setup) and os.path.lexists(
            self._workspace.worktree.root / path
        )

    def _git(self, *args: str) -> bytes:
        root = self._project.repository.root
        return git(*args, env=as_the_user(root), cwd=root, fine=(0, 1))


def _is_named(path: str, text: str) -> bool:
    """As a path, by its last part, or as a module."""
    name = PurePosixPath(path).name
    module = name.partition(".")[0] if re.search(r"\.(py|so|[cm]?[jt]s|json)$", name) else name
    forms = (
        rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)" if "." in name else None,
        rf"""[./'"]{re.escape(module)}(['"/]|$)|(?<![\w.-]){re.escape(module)}/"""
        if module
        else None,
    )
    return any(re.search(form, text, re.MULTILINE) for form in forms if form)


def _listed(names: list[str]) -> str:
    return some([one_line(name) for name in names])
