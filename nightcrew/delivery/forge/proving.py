"""Runs the gate on a part of a result, on this host, and remembers the outcome in the run's log."""

import os
from contextlib import ExitStack, closing, suppress

import msgspec

from common import sandbox
from common.base.errors import NightcrewError
from common.base.record import Record
from common.base.text import one_line
from common.bus.connection import Overtaken
from common.bus.journal import Journal
from common.domain.mission.run_spec import RunSpec
from common.git.cache import Cache
from common.runtime.jobs.process_context import holder_name
from common.runtime.workspaces.pool import WorkspacePool
from common.runtime.workspaces.worktree_root import WorktreeRoot, new_name
from judge.gate.baseline import Baseline
from judge.gate.gate_outcome import GateOutcome
from judge.gate.gate_run import run_gate_in
from judge.gate.junit import report_pattern
from nightcrew.host import screen


class Proof(Record, frozen=True):
    commit: str
    # A digest of what the gate was.
    gate: str
    failure: str | None = None


class Prover:
    def __init__(self, run_spec: RunSpec, cache: Cache, journal: Journal, head: str) -> None:
        """`head` is the whole result, which has passed."""
        self._run_spec, self._cache, self._journal, self._head = run_spec, cache, journal, head
        self._gate = run_spec.gate
        self._stack, self._sound = ExitStack(), False
        self._site: tuple[WorkspacePool, sandbox.Sandbox] | None = None
        self._baseline: Baseline | None = None

    def close(self) -> None:
        self._stack.close()

    async def failure(self, commit: str, label: str) -> str | None:
        """The first outcome in the log counts, so that all followers make the same parts."""
        if commit == self._head:
            return None
        mine = None
        while True:
            position, records = await self._journal.read()
            for proof in (msgspec.json.decode(record, type=Proof) for record in records):
                if (proof.commit, proof.gate) == (commit, self._gate):
                    return proof.failure
            if mine:
                with suppress(Overtaken):
                    await self._journal.append(msgspec.json.encode(mine), position)
            else:
                screen.say(f"Gating {one_line(label)} alone on the base.")
                mine = Proof(commit, self._gate, await self._prove(commit))

    async def _prove(self, commit: str) -> str | None:
        if not self._site and report_pattern(self._run_spec.mission.judge):
            base = await self._trial(self._run_spec.source.base)
            self._baseline = base.baseline
        if not (failure := (await self._trial(commit)).failure):
            return None
        # A host that lacks what the gate needs would otherwise blame every part, for good.
        if not self._sound and (general := (await self._trial(self._head)).failure):
            raise NightcrewError(
                f"on this host even the whole result fails ({one_line(general.reason)}), so its "
                "parts cannot be judged. Install what the gate needs, or remove pull_request.split"
            )
        self._sound = True
        return one_line(failure.reason)

    async def _trial(self, commit: str) -> GateOutcome:
        pool, box = self._site = self._site or self._open_site()
        checkout = pool.workspace(self._run_spec, box, commit, "fresh")

        async def baseline() -> Baseline | None:
            return self._baseline

        is_base = commit == self._run_spec.source.base
        return (await run_gate_in(checkout, None if is_base else baseline)).result

    def _open_site(self) -> tuple[WorkspacePool, sandbox.Sandbox]:
        mission, keep = self._run_spec.mission, self._stack.enter_context
        box = sandbox.choose(mission.sandbox, screen.say, models=bool(mission.model_labels()))
        # One process may follow several runs.
        owner = holder_name(f"split-{os.urandom(4).hex()}", os.getpid())
        root = keep(closing(WorktreeRoot(owner)))
        return keep(closing(WorkspacePool(self._cache, root.folder / new_name()))), box
