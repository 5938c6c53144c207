"""Starts, follows and delivers the runs of a campaign. `run` and `submit` share this."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from common.base import background
from common.base.errors import NightcrewError
from common.base.threads import blocking
from common.bus import log as logs
from common.bus.connection import BusDown
from common.domain.protocol.events import CancelRequested, PauseRequested
from common.domain.state.budget import amount, broken, span
from common.domain.state.campaign import campaign_of
from common.domain.state.ledger import Spend
from common.domain.state.state import State
from nightcrew.delivery.branch import Branch
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.project.campaign import Campaign
from nightcrew.project.edits import overtaken_by_edits
from nightcrew.project.project import Project
from nightcrew.runs.campaign_record import CampaignRecord, Listed, Member
from nightcrew.runs.campaigns.pilot import Pilot, has_no_work
from nightcrew.runs.campaigns.standing import facts_for
from nightcrew.runs.outcome import announce
from nightcrew.runs.session import Session
from nightcrew.runs.submissions import number_in, stem_in
from nightcrew.views.terminal.progress import showing_progress
from nightcrew.views.text.campaign import campaign_summary
from planner.rules.budget_grants import WARN_AT

LOOK_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Choices:
    """How a command wants the campaign to go on."""

    fresh: bool = False
    pilot: int | None = None
    # In place of `pilot`: one that was cut short goes on. After one that is done comes the rest.
    keeps_pilot: bool = False
    # Without it, a run that has stopped stays stopped.
    revive: bool = True
    # The project for a repository that has no run yet, or None if there is nothing to do in it.
    adapt: Callable[[Project], Awaitable[Project | None]] | None = None


class Follower:
    """A subclass says what is particular to this machine or to a fleet."""

    submitted = False
    # Whether the command stays until every run rests.
    waits = True
    # Whether the runs get this command's mission, and do not keep the one that they have.
    edits = True

    def __init__(
        self, campaign: Campaign, record: CampaignRecord, choices: Choices, turns: int
    ) -> None:
        """`turns` is how many repositories are taken up at once."""
        self.campaign, self.record, self.choices = campaign, record, choices
        self.bus, self._turns, self._slots = record.bus, asyncio.Semaphore(turns), turns
        # The runs that have been taken up, until they are delivered.
        self.sessions: dict[str, Session] = {}
        # Of every run of the campaign, listed or not, with its calls that are out at their worst.
        self.spent: dict[str, Spend] = {}
        self.unheard: list[str] = []
        # The repositories in which there was work to do.
        self.taken_up: set[str] = set()
        self._warned: set[str] = set()
        self._facts: dict[str, dict[str, Any]] = {}
        self._going: dict[str, str] = {}
        # The entries that have a run but have left the list, by where they lead.
        self._unlisted: dict[str, str] = {}
        self._delivered_at: dict[str, int] = {}
        self._pilot = Pilot(None, ())
        self._seconds, self._began = 0.0, time.monotonic()

    # What subclasses fill in.

    def open(self, name: str) -> Project:
        return self.campaign.open(name)

    async def admit(self, project: Project, folder: RunFolder, run: str) -> Project:
        """Raises if the repository cannot have this run."""
        raise NotImplementedError

    async def begin(self, session: Session, before: State | None, **options: Any) -> None:
        raise NotImplementedError

    async def follow(self, session: Session, give_up_turn: Callable[[], None]) -> None:
        """Until the run rests. One that waits only for a person lets the next have its turn."""

        async def mind_waits() -> None:
            while True:
                await asyncio.sleep(LOOK_SECONDS)
                self._warn_of_budget()
                state = session.replay.state
                if state and state.waits and not (state.jobs.running or state.jobs.queued):
                    give_up_turn()

        async with showing_progress(lambda: session.replay.state, alone=False) as listener:
            await background.race(session.follow(listener), mind_waits())

    def concluded(self, session: Session, state: State) -> None:
        """The run is delivered, as far as it has come."""

    # The whole.

    async def take_stock(self) -> None:
        """Read every run that exists. The logs, and not the record, say which those are."""
        mission, record, choices = self.campaign.mission, self.record, self.choices
        repositories = self.campaign.repositories
        await record.catch_up()
        runs = sorted(
            (r for r in await logs.runs(self.bus) if campaign_of(r) == record.id), key=number_in
        )
        latest = {stem_in(run): run for run in runs}
        listed = {latest.get(record.stem_for(name)): name for name in repositories}
        for run in runs:
            if state := await logs.Log(self.bus, run).load():
                self.spent[run] = state.ledger.spent + state.ledger.reserved
                self._seconds = max(self._seconds, state.elapsed + state.seconds_elsewhere)
                if state.going:
                    self._going[run] = listed.get(run, "")
                if name := listed.get(run):
                    await record.append(replace(record.member(name), run=run))
                    await self._note(name, state)
                entry = state.run_spec.repository
                is_refused = state.ended and state.ended.status == "refused"
                if entry and entry not in repositories and not is_refused:
                    self._unlisted[self.campaign.place_of(entry)] = entry
        for name in (name for name in repositories if name not in self._facts):
            await self._note(name, None)
        pilot = self._unfinished_pilot() if choices.keeps_pilot else choices.pilot
        self._pilot = Pilot(pilot, repositories)
        await record.append(
            Listed(mission.name, mission.goal, repositories, time.time(), pilot, choices.fresh)
        )

    def _unfinished_pilot(self) -> int | None:
        pilot = self.record.listed.pilot
        with_work = (name for name, row in self._facts.items() if not has_no_work(row))
        sample = (self._facts[name] for name in Pilot(pilot, with_work).shares)
        unended = (row for row in sample if row["status"] in ("stopped", "interrupted"))
        return pilot if any(row.get("stopped_by") != "pilot" for row in unended) else None

    async def work(self, ready: Callable[[], None]) -> None:
        """`ready` is called once every run that was going has the mission as it is now."""
        for run, name in self._going.items():
            if name and self._is_wanted(name):
                with screen.speaking_of(name):
                    await self._take_up(name)
            if name not in self.sessions and not (self.submitted and name):
                await logs.Log(self.bus, run).steer(PauseRequested())
        ready()
        going = list(self.sessions)
        rest = [name for name in self.campaign.repositories if name not in self._going.values()]
        waiting = [*going, *filter(self._is_wanted, rest)]
        while waiting:
            await background.together(*map(self._see_through, waiting))
            # An order may have set a run going again since it was delivered.
            waiting = await self._moved_on()
            waiting += self._pilot.pass_on(self._did_no_task)

    async def conclude(self) -> None:
        """Deliver what has been taken up and is left unfinished."""
        for name, session in list(self.sessions.items()):
            with screen.speaking_of(name):
                await self._deliver(name, session)

    def facts(self) -> dict[str, Any]:
        rows = [self._facts[name] for name in self.campaign.repositories]
        return campaign_summary(self.campaign.mission.name, rows)

    async def _moved_on(self) -> list[str]:
        return [
            name
            for name, position in self._delivered_at.items()
            if await logs.Log(self.bus, self.record.member(name).run or "").end() > position
        ]

    def _is_wanted(self, name: str) -> bool:
        return not self._pilot.shares or name in self._pilot.shares

    def _did_no_task(self, name: str) -> bool:
        """In this pilot. One that is kept may have done its tasks under an earlier command."""
        was_passed_over = name not in self.taken_up and not self.choices.keeps_pilot
        return was_passed_over or has_no_work(self._facts[name])

    # One repository.

    async def _see_through(self, name: str) -> None:
        async with AsyncExitStack() as stack:
            has_turn = False

            def give_up_turn() -> None:
                nonlocal has_turn
                if has_turn:
                    has_turn = False
                    self._turns.release()

            # A run that is going already cannot be kept waiting.
            if not (name in self.sessions and self._turns.locked()):
                has_turn = await self._turns.acquire()
            stack.callback(give_up_turn)
            stack.enter_context(screen.speaking_of(name))
            if name not in self.sessions:
                await self._take_up(name)
            if session := self.sessions.get(name):
                await self.follow(session, give_up_turn)
                give_up_turn()
                await self._deliver(name, session)

    async def _take_up(self, name: str) -> None:
        """Begin or resume its run, or else deliver what it has."""
        record, again = self.record, self._delivered_at.pop(name, None) is not None
        await record.catch_up()
        run = record.member(name).run
        end = await logs.Log(self.bus, run).end() if run else 0
        before = await logs.Log(self.bus, run).load() if run else None
        if before and before.ended and before.ended.status == "refused" and not again:
            run, before = f"{record.stem_for(name)}-{number_in(run or '') + 1}", None
        run, hold = run or f"{record.stem_for(name)}-1", record.held.get(name)
        if before is None and (hold or self._is_out_of_time()):
            return await self._note(name, None)
        try:
            if before is None:
                self._require_new(name)
            project = await blocking(self.open, name)
            if self.choices.adapt and before is None:
                if (adapted := await self.choices.adapt(project)) is None:
                    await record.append(Member(name, idle=True))
                    return await self._note(name, None)
                project = adapted
            elif before and self._starts_anew(before, project):
                screen.say(
                    "The earlier run found nothing to do, so the edited mission starts anew."
                )
                run, before = f"{record.stem_for(name)}-{number_in(run) + 1}", None
            session = await self._open_session(project, run, before)
            await record.append(Member(name, run))
            rests = again or hold == "pause" or not self.choices.revive
            if before and (before.ended or (before.stopped and rests)):
                return await self._deliver(name, session, before, end)
            if before and again:
                await session.join(before)
            else:
                seconds = self._seconds + time.monotonic() - self._began
                await self.begin(
                    session, before, pilot=self._pilot.shares.get(name), campaign_seconds=seconds
                )
            self.sessions[name] = session
            self.taken_up.add(name)
        except (BusDown, Unable):
            raise
        except (NightcrewError, OSError) as error:
            screen.say(f"Error: {error}")
            await record.append(Member(name, run if before else None, str(error)))
            return await self._note(name, before)
        # An order that came meanwhile found no run to act on.
        await record.catch_up()
        if (hold := record.held.get(name)) == "pause" or (hold and before is None):
            await session.log.steer(PauseRequested() if hold == "pause" else CancelRequested())
        return None

    def _require_new(self, name: str) -> None:
        """Under another spelling, a repository's work would be done and paid for again."""
        if earlier := self._unlisted.get(self.campaign.place_of(name)):
            raise NightcrewError(
                f"It has a run under the entry {earlier}. Spell it that way to go on, or use "
                "--fresh, which starts every repository anew."
            )

    async def _open_session(self, project: Project, run: str, before: State | None) -> Session:
        mission = project.mission
        folder = RunFolder.of(project.repository, mission.name)
        folder.create(project.repository, mission.name)
        project = await self.admit(project, folder, run)
        branch = Branch(project.repository, folder, mission.branch)
        if before and self.submitted:
            branch.adopt(before)
        sets_aside = (
            self.submitted and not branch.belongs_to(before) if before else self.record.fresh
        )
        if sets_aside and (kept := branch.set_aside()):
            screen.say(f"The earlier run's branch is kept as {kept}.")
        session = Session(self.bus, run, project, folder, submitted=self.submitted)
        if before:
            session.require_base(before)
        return session

    async def _deliver(
        self, name: str, session: Session, known: State | None = None, end: int = 0
    ) -> None:
        """The run may be `known` to be at rest, with a log that has this `end`."""
        try:
            state, trouble = await session.conclude(known), session.delivery.obstacle
            if not (known or state.going):
                await announce(
                    session, state, attended=self.submitted, as_json=False, slots=self._slots
                )
        except BusDown:
            raise
        except (NightcrewError, OSError) as error:
            screen.say(f"Error: {error}")
            last = known or session.replay.state
            assert last
            state, trouble = last, str(error)
        finally:
            session.bundles.cache.close()
        self.sessions.pop(name, None)
        self.concluded(session, state)
        self.unheard += session.delivery.unheard
        self.spent[session.log.run] = state.ledger.spent + state.ledger.reserved
        if self.waits:
            self._delivered_at[name] = 0 if state.going else max(end, session.replay.position)
        await self.record.append(Member(name, session.log.run, trouble))
        await self._note(name, state)

    async def _note(self, name: str, state: State | None) -> None:
        attended = self.submitted and state is not None
        self._facts[name] = await facts_for(self.record, name, state, attended)

    def _starts_anew(self, before: State, project: Project) -> bool:
        """A schedule's window never does."""
        return (
            self.edits and not self.choices.adapt and overtaken_by_edits(before, project.run_spec)
        )

    def _warn_of_budget(self) -> None:
        """No run does, as none may have spent much by itself."""
        states = {s.log.run: s.replay.state for s in self.sessions.values()}
        now = self.spent | {run: state.ledger.spent for run, state in states.items() if state}
        total, budget = sum(now.values(), Spend()), self.campaign.mission.budget
        if (key := broken(budget, total * (1 / WARN_AT))) and key not in self._warned:
            self._warned.add(key)
            used, limit = (amount(key, getattr(of, key)) for of in (total, budget))
            with screen.speaking_of(""):
                screen.warn(
                    f"all repositories together have used {used} of budget.{key} ({limit})."
                )

    def _is_out_of_time(self) -> bool:
        limit = self.campaign.mission.budget.time
        return bool(limit and self._seconds + time.monotonic() - self._began >= span(limit))


class Unable(NightcrewError):
    """What is wrong is wrong for every repository."""
