"""From a mission file to a run spec: finds the repository, and reads what the mission names."""

import os
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from common import models
from common.base.errors import NightcrewError
from common.base.masking import known_secrets
from common.base.text import one_line, some
from common.domain.mission.mission import Mission
from common.domain.mission.run_spec import Document, RunSpec, Source
from common.domain.mission.schedule import ScheduleSpec
from common.domain.mission.scope import literal, within
from common.git.clone import clone_of
from common.git.history import MOST_COMMITS, History, history_of
from common.git.repository import Repository
from common.runtime.jobs.policy import undefined_models
from common.runtime.workspaces import credentials
from nightcrew.project.inputs import ceilings, mission_file, task_file, text_file
from nightcrew.project.survey.survey import Survey

# Every prompt carries the documents, so their size is paid for on every call.
MAX_DOCUMENT_BYTES = 200_000
MAX_INSTRUCTION_BYTES = 32_000


@dataclass(frozen=True, slots=True)
class Project:
    repository: Repository
    run_spec: RunSpec
    # What travels with the base.
    history: History
    # What the user should hear before a new run starts.
    notices: tuple[str, ...]
    # `repo.url`. It may hold a password, so it is no part of the run spec.
    remote: str | None = None
    # The schedule, if it has budgets across runs that this one must draw on.
    pooled: ScheduleSpec | None = None

    @property
    def mission(self) -> Mission:
        return self.run_spec.mission


def remote_of(file: Path, mission: Mission) -> str | None:
    if not (url := mission.repo.url):
        return None
    nearby = file.parent / os.path.expanduser(url)
    return str(nearby.resolve()) if os.path.exists(nearby) else url


def repository_of(file: Path, mission: Mission, *, update: bool = False) -> Repository:
    if mission.is_campaign:
        raise NightcrewError(
            f"{mission.name} is a mission over many repositories, and this command is for one."
        )
    if url := remote_of(file, mission):
        return clone_of(url, update=update)
    return Repository((file.parent / os.path.expanduser(mission.repo.path or ".")).resolve())


def open_project(
    file: Path,
    *,
    fleet: bool = False,
    mission: Mission | None = None,
    repository: Repository | None = None,
) -> Project:
    """For a `fleet`, models may be its operator's, and so the default ceiling is left open.

    `mission` is the file's, if the caller has read and adapted it, and `repository` is then the
    mission's, if the caller has brought it up to date.
    """
    file = nearest(file)
    mission, default_budget = mission or mission_file.load(file, fleet=fleet), None
    mission, pooled = ceilings.with_pool(mission)
    if not fleet:
        mission, default_budget = ceilings.with_ceiling(mission)
    repository = repository or repository_of(file, mission, update=True)
    base = base_of(repository, mission)
    history, (author, committer) = history_of(repository, base), repository.identity()
    submodules, absent = _submodules(repository, base)
    source = Source(
        base,
        history.shallow,
        None if repository.bare else _as_text(repository.root),
        (*_carry(repository, mission, base), *submodules),
        author,
        "" if committer == author else committer,
        history.tags,
        repository.abbreviation(base),
    )
    listed = file.parent / mission.planner.file if mission.planner.file else None
    inputs = [path.resolve() for path in (file, listed) if path]
    own = [str(p.relative_to(repository.root)) for p in inputs if p.is_relative_to(repository.root)]
    documents = (*_instructions(repository, base), *_documents(file.parent, repository, mission))
    mask = known_secrets(mission.key_variables()).mask
    run_spec = RunSpec(
        _for_other_hosts(mission, file.parent),
        source,
        tuple(replace(document, text=mask(document.text)) for document in documents),
        task_file.read(listed).tasks if listed else (),
        tuple(literal(path) for path in own if path == one_line(path, 4096)),
        pool=mission.schedule and mission.schedule.budgets(mission.name),
    )
    notices = [default_budget] if default_budget else []
    defined = set(mission.model_labels().values()) - set(undefined_models(mission).values())
    notices += filter(None, (models.doubt_about_window(mission.model(m)) for m in sorted(defined)))
    if absent:
        notices.append(
            f"Warning: submodules that are not checked out as the base has them are empty in "
            f"worktrees: {some(absent)}. If the gate needs them, run `git submodule update --init`."
        )
    if history.out_of_reach:
        notices.append(
            f"Warning: `git describe` cannot find {some(history.out_of_reach)} in worktrees, which "
            f"have the last {MOST_COMMITS:,} commits at most. If a build needs it, tag a newer one."
        )
    if repository.uses_lfs(base):
        notices.append("Warning: files in Git LFS are pointers in worktrees, not their contents.")
    unused = (*own, *source.carry)
    if left_out := [
        one_line(p) for p in repository.uncommitted() if not within(p.rstrip("/"), unused)
    ]:
        notices.append(
            f"Warning: uncommitted changes are left out of the run: {some(left_out)}. "
            "Commit them to include them."
        )
    return Project(repository, run_spec, history, tuple(notices), remote_of(file, mission), pooled)


def require_keys(mission: Mission) -> None:
    missing = []
    for label in mission.model_labels().values():
        try:
            models.read_key(mission.model(label))
        except NightcrewError as error:
            missing.append(str(error))
    if missing:
        raise NightcrewError("\n".join(dict.fromkeys(missing)))
    credentials.read(mission.repo)


def nearest(file: Path) -> Path:
    """A mission file that is named without a folder may lie above, within the repository."""
    if file.parent == Path() and not file.exists():
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (folder / ".git").exists():
                above = (p / file for p in Path.cwd().parents if p.is_relative_to(folder))
                return next((path for path in above if path.exists()), file)
    return file


def base_of(repository: Repository, mission: Mission) -> str:
    if base := repository.commit(mission.repo.base):
        return base
    if mission.repo.base == "HEAD" and mission.repo.url:
        raise NightcrewError(
            "repo.url has no default branch, or no commit on it. Name a branch in repo.base."
        )
    if mission.repo.base == "HEAD":
        raise NightcrewError(
            f"{repository.root} has no commit yet. Commit your files or, to build from nothing, "
            "run `git commit --allow-empty -m Start`."
        )
    raise NightcrewError(
        f"repo.base is {mission.repo.base!r}, which names no commit in {repository.root}. "
        "Give a branch, a tag or a commit id."
    )


def _as_text(path: Path) -> str:
    try:
        return str(path).encode().decode()
    except UnicodeEncodeError:
        raise NightcrewError(
            f"The path {one_line(str(path))} is not UTF-8. Move the repository to one that is."
        ) from None


def _carry(repository: Repository, mission: Mission, base: str) -> tuple[str, ...]:
    """Unless the mission says otherwise, worktrees see the dependencies that are installed."""
    named, root = mission.repo.carry, repository.root
    if named is None:
        return (
            () if mission.repo.setup else tuple(Survey(root, repository.tracked(base)).installed())
        )
    if missing := [name for name in named if not (root / name).exists()]:
        raise NightcrewError(
            f"repo.carry names {some(missing)}, which {root} does not have. "
            "Create it there, or use repo.setup to make it in each worktree."
        )
    if tracked := named and repository.tracked(base, named):
        raise NightcrewError(
            f"repo.carry covers tracked files, such as {tracked[0]}, and would hide changes to "
            "them from the gate. Carry ignored paths only."
        )
    return named


def _submodules(repository: Repository, base: str) -> tuple[list[str], list[str]]:
    """Those that can be carried in, read-only, and those that cannot."""
    usable, absent = list[str](), list[str]()
    for path, commit in repository.submodules(base).items():
        folder = repository.root / path
        inner = Repository(folder) if (folder / ".git").exists() else None
        exact = inner and inner.commit("HEAD") == commit and not inner.uncommitted()
        (usable if exact and path == one_line(path, 4096) else absent).append(one_line(path, 4096))
    return usable, absent


def _for_other_hosts(mission: Mission, folder: Path) -> Mission:
    """No path relative to the mission file, and no URL, which may hold a password."""

    def absolute(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(p if p.startswith("~") else os.path.abspath(folder / p) for p in paths)

    box = mission.sandbox
    return replace(
        mission,
        repo=replace(mission.repo, url=None, path=None),
        sandbox=replace(box, read=absolute(box.read), write=absolute(box.write)),
        # A run needs to know only that it has one, and no edit of it is an edit of the run.
        schedule=mission.schedule and ScheduleSpec(),
    )


def _instructions(repository: Repository, base: str) -> list[Document]:
    for name in ("AGENTS.md", "CLAUDE.md"):
        if contents := repository.read(base, name):
            text = contents[:MAX_INSTRUCTION_BYTES].decode("utf-8-sig", errors="replace")
            rest = f"\n[Read {name} for the rest.]" * (len(contents) > MAX_INSTRUCTION_BYTES)
            return [Document("instructions", name, text + rest)]
    return []


def _documents(folder: Path, repository: Repository, mission: Mission) -> list[Document]:
    def read(name: str, key: str) -> str:
        places = (folder / os.path.expanduser(name), repository.root / name)
        path = next((place for place in places if place.exists()), places[0])
        return text_file.read(path, f"file named in `{key}`", MAX_DOCUMENT_BYTES)

    return [
        *(Document("guide", name, read(name, "guides")) for name in mission.guides),
        *(Document("example", name, read(name, "examples")) for name in mission.examples),
    ]
