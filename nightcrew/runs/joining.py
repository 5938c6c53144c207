"""Which run on a shared bus a `submit` means: its own, a colleague's, or a new one."""

from typing import NamedTuple

from msgspec.structs import replace

from common.base.errors import NightcrewError
from common.base.text import some
from common.bus import log as logs
from common.bus.connection import Bus
from common.domain.protocol.events import CancelRequested
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.project.edits import overtaken_by_edits, reconcile
from nightcrew.project.project import Project
from nightcrew.runs.lookup import on_bus
from nightcrew.runs.submissions import Submissions, generations, named_on, stem_in, stem_of
from nightcrew.views.text.summary import status_of


class Choice(NamedTuple):
    run: str
    # This clone has no edit to make, so the run keeps the mission that it has.
    as_it_is: bool = False
    # It was submitted from elsewhere.
    theirs: bool = False


async def choose(
    bus: Bus, project: Project, digest: str, *, wanted: str | None, fresh: bool
) -> Choice:
    """`digest` is the mission's, as its file has it."""
    name, base = project.mission.name, project.run_spec.source.base
    record, runs = Submissions.of(project.repository, name), await logs.runs(bus)
    own = await on_bus(bus, wanted) if wanted else record.latest_among(runs)
    loaded = {
        run: await logs.Log(bus, run).load() for run in filter(None, (*named_on(runs, name), own))
    }
    states = {run: state for run, state in loaded.items() if state}
    if own and own in states and states[own].mission.name != name:
        raise NightcrewError(
            f"{own} is a run of {states[own].mission.name}, and this mission is {name}. "
            "To resume it as it is, use `nightcrew resume`."
        )
    alike = [run for run, state in states.items() if _is_the_same(state, project, digest)]
    mine = [own] if own and own in states else []
    fitting = mine if mine and (wanted or not states[mine[0]].ended) else [*mine, *alike]
    chosen = max(fitting, key=lambda run: states[run].started, default=None)
    if chosen is None:
        if others := [
            f"{run} ({status_of(s, True)[0]})" for run, s in states.items() if not _was_refused(s)
        ]:
            screen.say(
                f"There is another run named {name}, with another base or mission: {some(others)}. "
                "This starts a new one. `nightcrew submit --run ID` would resume one of those."
            )
        # Two clones that submit at the same moment come to the same id, and so share the run.
        stem = stem_of(name, f"{base} {digest}")
        return Choice(f"{stem}-{max(generations(runs, stem), default=0) + 1}")

    state = states[chosen]
    if fresh and not state.ended:
        await logs.Log(bus, chosen).steer(CancelRequested())
        screen.say(f"The run {chosen} is cancelled.")
    if fresh or _was_refused(state):
        return Choice(f"{stem_in(chosen)}-{generations(runs, stem_in(chosen))[-1] + 1}")
    if overtaken_by_edits(state, project.run_spec):
        screen.say("The earlier run found nothing to do. `--fresh` tries the edited mission.")
    if chosen != own:
        screen.say(f"This joins {chosen}, which has the same name, base and mission.")
    # A file that is as it was must not undo the edits that a colleague has made since.
    known = record.digest_for(chosen)
    unedited = known == digest if known else chosen in alike
    theirs = chosen != own or state.run_spec.source.checkout != project.run_spec.source.checkout
    return Choice(chosen, unedited and not wanted, theirs)


def _is_the_same(state: State, project: Project, digest: str) -> bool:
    """As the run began, or as it is now."""
    rewrites, base = state.rewrites, project.run_spec.source.base
    heads = {state.base, *state.branch_heads, *rewrites.former_heads}
    if base not in heads and not (rewrites.next_source and rewrites.next_source.base == base):
        return False
    if state.run_spec.submitted_as == digest:
        return True
    edit, explanations = reconcile(state, replace(project.run_spec, source=state.run_spec.source))
    return not edit and len(explanations) <= bool(rewrites.next_source)


def _was_refused(state: State) -> bool:
    return state.ended is not None and state.ended.status == "refused"
