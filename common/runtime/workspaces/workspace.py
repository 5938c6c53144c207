"""A workspace: a worktree, ready for one job, in which commands run sandboxed."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from common.base.files import require_space
from common.base.masking import known_secrets
from common.base.text import clip, one_line
from common.base.threads import blocking
from common.domain.mission.mission import seconds
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Cause, Change, Refused, Rejection, Task
from common.domain.protocol.steps import Ran
from common.git.command import GitError
from common.git.guest import identity_settings
from common.git.reads import Reads
from common.git.worktree import Worktree
from common.runtime.workspaces import credentials
from common.runtime.workspaces.vetting import vet_files
from common.sandbox import Outcome, Sandbox, Service, WorkingArea, fill
from common.sandbox.excerpt import KEPT_BYTES
from common.sandbox.hidden import explain, unseen
from common.sandbox.lost_errors import lost_error
from common.test_runners.evidence import evidence

Recorder = Callable[[Ran], Awaitable[None]]

# How much output of a mission's command is searched for failures, and stored if it fails.
RECORDED_BYTES = 8_000_000


class SetUpFacts(NamedTuple):
    reads: Reads
    # Why its files would not work at another path, if they would not.
    fixed: str = ""


class Workspace:
    def __init__(
        self,
        run_spec: RunSpec,
        worktree: Worktree,
        sandbox: Sandbox,
        place: WorkingArea,
        notes: Path,
        record: Recorder | None,
    ) -> None:
        self.run_spec, self.worktree = run_spec, worktree
        self.sandbox, self.place, self._notes, self._record = sandbox, place, notes, record
        self._withheld = credentials.withheld(run_spec.mission.repo)
        self._env = dict.fromkeys(self._withheld, "")
        # Whether any command so far had to share the machine's cores.
        self.crowded = False
        # A model must not learn what the host has by naming it in a command of its own.
        self.runs_a_models_command = False
        # What is known of set-up, if this job has had it run or copied.
        self.set_up: SetUpFacts | None = None
        self.secrets = known_secrets(run_spec.mission.key_variables())
        if run_spec.event is not None:
            self.leave_note("NIGHTCREW_EVENT_FILE", "event", run_spec.event.encode())

    def announce(self, task: Task, attempt: int, prompt: str) -> None:
        """Tell the commands that follow which task they serve."""
        self._env |= {
            "NIGHTCREW_TASK_ID": task.reopens or task.id,
            "NIGHTCREW_ATTEMPT": str(attempt),
        }
        self.leave_note("NIGHTCREW_PROMPT_FILE", "prompt.md", prompt.encode(errors="replace"))

    def leave_note(self, variable: str, name: str, contents: bytes) -> None:
        """A file outside the worktree that commands can read, with its path in `variable`."""
        (self._notes / name).write_bytes(contents)
        self._env[variable] = str(self._notes / name)

    def name_author(self) -> None:
        """For tests that commit in repositories of their own. The home must lack a .gitconfig."""
        with (self.place.home / ".gitconfig").open("xb") as settings:
            settings.write(identity_settings(self.run_spec.source.author).encode())

    @contextmanager
    def lending(self, variables: Mapping[str, str]) -> Iterator[None]:
        """Only the commands of the block get these, and the addresses that hold their secrets."""
        usual, freed = self._env, self._withheld if variables else ()
        self._env = {name: usual[name] for name in usual if name not in freed} | dict(variables)
        try:
            yield
        finally:
            self._env = usual

    async def run(
        self,
        command: str,
        *,
        network: bool = False,
        services: Sequence[Service] = (),
        keep_stdout: bool = False,
        kept: int = KEPT_BYTES,
    ) -> Outcome:
        outcome = await self.sandbox.run(
            command,
            self.place,
            time_limit=seconds(self.run_spec.mission.budget.command_time),
            env=self._env,
            network=network,
            services=services,
            keep_stdout=keep_stdout,
            kept=kept,
        )
        self.crowded |= outcome.crowded
        if not outcome.ok:
            require_space(self.worktree.root)
        failures = tuple(map(self.secrets.mask, outcome.proxy_failures))
        return replace(outcome, output=self.secrets.mask(outcome.output), proxy_failures=failures)

    async def perform(
        self, purpose: str, command: str, *, network: bool = False, services: Sequence[Service] = ()
    ) -> Outcome:
        """Run one of the mission's commands, for the record."""
        outcome = await self.run(command, network=network, services=services, kept=RECORDED_BYTES)
        if outcome.ok and (said := lost_error(command, outcome.output, self.existed)):
            outcome = replace(outcome, lost_error=said)
        if self._record:
            output = clip(outcome.output, KEPT_BYTES) if outcome.ok else outcome.output
            await self._record(Ran(purpose, command, outcome.code, output, outcome.seconds))
        return outcome

    async def require(
        self,
        purpose: str,
        cause: Cause,
        command: str,
        paths: tuple[str, ...] = (),
        *,
        network: bool = False,
        services: Sequence[Service] = (),
    ) -> Rejection | None:
        """`perform` a command that has to pass. None means that it did."""
        filled = fill(command, paths)
        outcome = await self.perform(purpose, filled, network=network, services=services)
        if outcome.ok:
            return None
        return await blocking(self.rejection, purpose, cause, filled, outcome)

    def rejection(self, purpose: str, cause: Cause, command: str, outcome: Outcome) -> Rejection:
        how = f"exited with {outcome.code}"
        if outcome.lost_error:
            how += f", but a part of it could not run ({outcome.lost_error}). Correct that part"
        if outcome.timed_out:
            how = f"ran past budget.command_time ({self.run_spec.mission.budget.command_time})"
            cause = "timeout" if cause == "command" else cause
        reason = f"the {purpose} `{one_line(command, 120)}` {how}"
        if outcome.proxy_failures:
            reason += f". {outcome.proxy_failures[0].removesuffix('.')}"
        # A model must not learn what the host has by naming it in a check or in a test's output.
        by_user = cause == "command" or not self.run_spec.mission.model_labels()
        if cause != "gate" and by_user and (hidden := self.explain_hidden(command, outcome.output)):
            reason += f". {hidden}"
        return Rejection(cause, reason, evidence(outcome.output))

    def existed(self, path: str) -> bool:
        """Whether the run's base has this file or folder."""
        return self.worktree.cache.entry(self.run_spec.source.base, path) is not None

    def explain_hidden(self, command: str, output: str = "") -> str:
        """The files that a command asked for and cannot see here, and the remedy; or ""."""
        if self.runs_a_models_command:
            return ""
        found = unseen(self.sandbox, self.place, command, output)
        # The worktree also lacks a file of the base that a change has deleted.
        uncommitted = [path for path in found.uncommitted if not self.existed(path)]
        return explain(self.sandbox, self.place, found._replace(uncommitted=uncommitted))

    async def snapshot(self, label: str) -> Change:
        """Raises `Refused` if the worktree holds what must not or cannot be stored."""
        vet = partial(vet_files, self.worktree, self.secrets)
        with self._blaming_the_job():
            return Change(self.worktree.base, await blocking(self.worktree.snapshot, label, vet))

    async def restore(self, commit: str) -> None:
        with self._blaming_the_job():
            await blocking(self.worktree.restore, commit)

    async def start_over(self) -> None:
        """Undo all that commands have done to the worktree since set-up."""
        with self._blaming_the_job():
            await blocking(self.worktree.reset, self.worktree.base, keep_ignored=False)

    @contextmanager
    def _blaming_the_job(self) -> Iterator[None]:
        """Files that git cannot handle are one job's doing, and must not stop the whole run."""
        try:
            yield
        except (GitError, OSError) as error:
            require_space(self._notes)
            problem = str(error).rpartition(f"{self.worktree.root}: ")[2]
            reason = f"git cannot handle the files: {one_line(self.secrets.mask(problem), 400)}"
            raise Refused(Rejection("unstorable", reason)) from error
