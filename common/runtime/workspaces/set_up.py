"""Gives a worktree what `repo.setup` makes: a copy of an earlier result, or a run of the command.

A result is copied only to a commit in which the command would have read the same. So a task that
edits what set-up reads gets a result of its own, and cannot choose that of any other tree.

The command gets `repo.setup_env` only in a worktree that holds nothing written by a task.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from common.base import files
from common.base.text import one_line, some
from common.base.threads import blocking
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Change, Refused, Rejection
from common.git.reads import Reads, watching, without_contents
from common.runtime.workspaces import credentials, set_up_files
from common.runtime.workspaces.set_up_store import Result, SetUpStore, digest
from common.runtime.workspaces.workspace import SetUpFacts, Workspace
from common.sandbox import Sandbox

_POLL_SECONDS = 0.05


class Unprepared(Refused):
    """The worktree could not be made ready, so the job must not start in it."""


def never_reused(run_spec: RunSpec, sandbox: Sandbox) -> str | None:
    """Why no result of set-up may be copied, whatever it reads."""
    if not run_spec.mission.repo.reuse_setup:
        return "repo.reuse_setup is false"
    if sandbox.kind == "none":
        return "with no sandbox, a task could alter the stored result"
    for key in ("write", "network"):
        if getattr(sandbox.spec, key):
            return f"a part of its result could lie outside the worktree, through sandbox.{key}"
    return None


class SetUp:
    def __init__(
        self,
        workspace: Workspace,
        start_over: Callable[[str, bool], Workspace],
        store: SetUpStore,
        used: bool,
        for_gate: bool,
    ) -> None:
        """`start_over` resets the worktree to a commit or, with True, makes it anew.

        `used` says whether a command has ever run in it.
        """
        self._workspace, self._start_over = workspace, start_over
        self._run_spec, self._cache = workspace.run_spec, workspace.worktree.cache
        self._store = None if never_reused(self._run_spec, workspace.sandbox) else store
        self._used, self._for_gate, self._just_reset = used, for_gate, True
        self._folder, self._command = workspace.place.scratch.parent, self._run_spec.setup or ""
        # A model wrote the scaffold's set-up, and a model's text gets no network or credential.
        self._by_user = self._command == self._run_spec.mission.repo.setup

    async def perform(self) -> Workspace:
        """The workspace, which may be another than before. Raises `Unprepared`."""
        commit, repo = self._workspace.worktree.base, self._run_spec.mission.repo
        variables = credentials.read(repo) if self._by_user else {}
        edited = await self._with_credentials(commit, variables) if variables else None
        if edited is None or edited:
            _, failure = await self._obtain(commit, {})
            if failure and edited:
                why = (
                    f". It ran without {some(repo.setup_env)}, because it reads what tasks have "
                    f"changed: {some([one_line(os.fsdecode(path)) for path in edited])}"
                )
                failure = replace(failure, reason=failure.reason + why)
            if failure:
                raise Unprepared(failure)
        return self._workspace

    async def _with_credentials(self, commit: str, variables: Mapping[str, str]) -> list[bytes]:
        """The edited paths that set-up reads. If there are none, the worktree is ready."""
        cache = self._cache
        base = await blocking(cache.base_under, commit, self._run_spec.source.base)
        stand_in = await blocking(without_contents, cache, Change(base, commit))
        # Deleting or emptying a lock file, or an index's settings, also chooses what set-up runs.
        alters = any(edit.old for edit in await blocking(cache.edits, Change(base, stand_in)))
        for tree in (base, stand_in) if alters else (stand_in,):
            reads, failure = await self._obtain(tree, variables)
            if edited := reads.among(await blocking(cache.edits, Change(tree, commit))):
                return edited
            if failure:
                raise Unprepared(failure)
        if stand_in != commit:
            await blocking(self._workspace.worktree.reset, commit, keep_ignored=False)
        return []

    async def _obtain(
        self, commit: str, variables: Mapping[str, str]
    ) -> tuple[Reads, Rejection | None]:
        key = self._key(variables)
        async with self._stored_or_our_turn(key, commit) as found:
            if self._store and found:
                stored, result = found
                await self._begin(commit, anew=False)
                if await blocking(self._store.restore, stored, result, self._folder):
                    worktree = self._workspace.worktree
                    worktree.keep_copied(result.made)
                    await blocking(worktree.reset, commit, keep_ignored=False)
                    self._workspace.set_up = SetUpFacts(result.reads, result.fixed)
                    return result.reads, None
            return await self._run(key, commit, variables)

    async def _run(
        self, key: str, commit: str, variables: Mapping[str, str]
    ) -> tuple[Reads, Rejection | None]:
        # An earlier task can hide an edit from any reset but a gate's.
        matters = bool(variables or (self._store and not self._for_gate))
        await self._begin(commit, anew=matters and self._used)
        workspace, self._used = self._workspace, True
        unknown = nullcontext(lambda: Reads(commit, None))
        watch = watching(self._cache, workspace.worktree.root, commit)
        async with watch if variables or self._store else unknown as seen:
            with workspace.lending(variables):
                failure = await workspace.require(
                    "set-up", "setup", self._command, network=self._by_user
                )
            reads = seen()
        if not failure:
            await blocking(self._keep, key, reads, variables)
        return reads, failure

    def _keep(self, key: str, reads: Reads, variables: Mapping[str, str]) -> None:
        workspace, worktree = self._workspace, self._workspace.worktree
        worktree.keep_untracked()
        # Set-up may have touched tracked files, such as a lock file. That is nobody's change.
        worktree.reset(reads.commit, keep_ignored=False)
        workspace.set_up = SetUpFacts(reads)
        if not (variables or self._store):
            return
        place = workspace.place
        root, home, temp = (
            str(path.relative_to(self._folder)) for path in (place.worktree, place.home, place.temp)
        )
        made = (f"{root}/{path}" for path in worktree.kept.paths)
        paths = [path for path in (*made, home, temp) if os.path.lexists(self._folder / path)]
        names = {os.fsencode(v): n for v, n in workspace.secrets.names.items() if n in variables}
        try:
            found = set_up_files.search(self._folder, paths, home, list(names))
            for path, value in found.secret.items():
                if path.startswith(f"{root}/"):
                    raise Unprepared(self._left_behind(path.removeprefix(f"{root}/"), names[value]))
                files.remove(self._folder / path)
                if path == f"{home}/.gitconfig":
                    workspace.name_author()
        except OSError as error:
            if not variables:
                return
            reason = f"the set-up's files cannot be searched for its credential: {error}"
            raise Unprepared(Rejection("setup", workspace.secrets.mask(reason))) from error
        workspace.set_up = SetUpFacts(reads, found.fixed)
        if self._store and found.fixed:
            self._store.note_fixed(key)
        # Only a gate's worktree wants the same files again.
        if self._store and (self._for_gate or not found.fixed):
            located = [path for path in found.located if os.path.lexists(self._folder / path)]
            result = Result(reads, worktree.kept, self._folder, located, found.fixed)
            self._store.keep(key, result, paths)

    def _left_behind(self, path: str, variable: str) -> Rejection:
        return Rejection(
            "setup",
            f"the set-up left the value of {variable} in "
            f"{one_line(self._workspace.secrets.mask(path))}, where other commands could read it. "
            "Have it remove that file, or write it in its home, where nightcrew removes it",
        )

    async def _begin(self, commit: str, *, anew: bool) -> None:
        if anew or not self._just_reset or self._workspace.worktree.base != commit:
            self._workspace = await blocking(self._start_over, commit, anew)
        self._just_reset = False

    @asynccontextmanager
    async def _stored_or_our_turn(
        self, key: str, commit: str
    ) -> AsyncIterator[tuple[Path, Result] | None]:
        """Wait while another job runs a set-up that may do for this one too."""
        store, awaited = self._store, set[str]()
        while store:
            if found := await blocking(store.find, key, commit, self._folder):
                yield found
                return
            turn = await blocking(store.turn, key, commit)
            # If that set-up failed, those who waited for it do not fail one after another.
            if turn is None or turn in awaited:
                break
            while not (held := store.take(turn)):
                awaited.add(turn)
                await asyncio.sleep(_POLL_SECONDS)
            with held:
                # Another may have finished since the search.
                if turn not in awaited and not await blocking(
                    store.find, key, commit, self._folder
                ):
                    yield None
                    return
        yield None

    def _key(self, variables: Mapping[str, str]) -> str:
        box, source = self._workspace.sandbox, self._run_spec.source
        given = [os.environ.get(name) for name in ("PATH", *box.spec.env)]
        around = box.kind, box.spec, source, given, len(bytes(self._folder))
        return digest(self._command, self._by_user, sorted(variables), around)
