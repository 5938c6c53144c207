"""What an edit of the mission means for a run that has begun."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from common.domain.mission.mission import Budget, PlannerSpec
from common.domain.mission.run_spec import RunSpec
from common.domain.protocol.events import MissionEdited
from common.domain.state.state import State


def reconcile(state: State, new: RunSpec) -> tuple[MissionEdited | None, list[str]]:
    """The edits that take effect, and an explanation of each that cannot."""
    old, mission, explanations = state.run_spec, new.mission, []
    # With the result branch checked out, HEAD is the run's own work and no new base.
    ours = [*(landing.head for landing in state.landings), *state.branch_heads[1:]]
    if new.source.base not in ((state.rewrites.next_source or old.source).base, *ours):
        explanations.append(
            f"repo.base ({mission.repo.base}) is now {new.source.base[:10]}, but this run stays on "
            f"{old.source.base[:10]}, where it began. `nightcrew rebase` takes the new base in."
        )
    mission = replace(mission, repo=replace(mission.repo, base=old.mission.repo.base))
    if not mission.model_labels() and (old.mission.model_labels() or state.ledger.by_job):
        mission = replace(mission, budget=_no_higher(mission.budget, old.mission.budget))
    worded = {(spec.message, spec.signoff) for spec in (old.mission.commit, mission.commit)}
    if len(worded) > 1 and state.head != state.base and not mission.commit.squash:
        explanations.append(
            "commit.message and commit.signoff apply to what lands from now on. The commits that "
            "are on the branch keep their messages, unless you set commit.squash."
        )
    # An id that was not written down may have moved to another task, but its paths would show it.
    now = {(task.id, task.paths): task for task in new.listed}
    aligned = len(new.listed) == len(old.listed)
    listed = tuple(
        task.worded_as(now.get((task.id, task.paths), task)) if aligned else task
        for task in old.listed
    )
    if _source_of(mission.planner) != _source_of(old.mission.planner) or new.listed != listed:
        explanations.append(
            "The source of the tasks has changed, but this run keeps the tasks that it began "
            "with. `nightcrew run --fresh` plans anew."
        )
        planner = replace(old.mission.planner, check=mission.planner.check)
        models = {**old.mission.models, **mission.models}
        mission = replace(mission, planner=planner, models=models)
    # The same paths in another order are no edit, which would have the base gated again.
    same_paths = set(new.source.carry) == set(old.source.carry)
    source = old.source if same_paths else replace(old.source, carry=new.source.carry)
    edited = replace(
        old, mission=mission, source=source, documents=new.documents, listed=listed, pool=new.pool
    )

    changes = list(_differences("", msgspec.to_builtins(old.mission), msgspec.to_builtins(mission)))
    changes += ["the guides, examples or instructions"] * (edited.documents != old.documents)
    changes += ["the words or checks in the task file"] * (listed != old.listed)
    changes += ["the carried paths"] * (source != old.source)
    changes += ["the schedule's budgets"] * (edited.pool != old.pool)
    return MissionEdited(edited, tuple(changes)) if changes else None, explanations


def overtaken_by_edits(state: State, new: RunSpec) -> bool:
    """Whether a run's success says nothing about the mission as it is now, and holds no work.

    Otherwise a typing error in `find` would go on succeeding after it was corrected.
    """
    succeeded = state.ended is not None and state.ended.status == "succeeded"
    empty = state.head == state.base and not state.ledger.spent.model_calls
    return (
        succeeded and empty and (new.mission, new.listed) != (state.mission, state.run_spec.listed)
    )


def _no_higher(new: Budget, old: Budget) -> Budget:
    """A mission with no model gets no ceiling by itself, but an agent at work keeps its model."""
    limits = {key: (getattr(new, key), getattr(old, key)) for key in ("usd", "tokens")}
    lowest = {
        k: min((x for x in both if x is not None), default=None) for k, both in limits.items()
    }
    return replace(new, **lowest)


def _source_of(planner: PlannerSpec) -> object:
    keys = ("find", "findings", "glob", "file", "group", "initialize", "together")
    return [getattr(planner, key) for key in keys]


def _differences(key: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    if all(isinstance(side, dict | None) for side in (old, new)):
        old, new = old or {}, new or {}
        for name in {**old, **new}:
            yield from _differences(f"{key}.{name}".lstrip("."), old.get(name), new.get(name))
    else:
        before, after = (
            "unset" if v is None else msgspec.json.encode(v).decode() for v in (old, new)
        )
        yield f"{key}: {before} -> {after}"
