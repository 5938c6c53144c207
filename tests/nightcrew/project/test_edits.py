"""What counts as an edit of a run that has begun."""

from types import SimpleNamespace

from msgspec.structs import replace

from common.domain.mission.commit import CommitSpec
from common.domain.mission.mission import JudgeSpec, Mission, PlannerSpec, Rung, SandboxSpec
from common.domain.mission.run_spec import RunSpec, Source
from common.domain.state.ledger import Ledger
from common.domain.state.state import Rewrites
from nightcrew.project.edits import reconcile

MISSION = Mission("job", "A goal.", PlannerSpec(glob="*"), (Rung("true"),), JudgeSpec("true"))
RUN_SPEC = RunSpec(MISSION, Source("base", carry=("b/node_modules", "a/node_modules")))
BEGUN = SimpleNamespace(
    run_spec=RUN_SPEC, landings=[], branch_heads=[], ledger=Ledger(), rewrites=Rewrites()
)


def test_carried_paths_in_another_order_are_no_edit_but_other_paths_are():
    def carrying(*paths):
        return replace(RUN_SPEC, source=Source("base", carry=paths))

    assert reconcile(BEGUN, carrying("a/node_modules", "b/node_modules")) == (None, [])
    assert reconcile(BEGUN, carrying("a/node_modules"))[0].changes == ("the carried paths",)


def test_an_edit_of_together_does_not_apply_and_those_of_the_search_do():
    planner, judge = (
        PlannerSpec(glob="*", together=True),
        JudgeSpec("true", parallel=2, retest=False),
    )
    new = replace(RUN_SPEC, mission=replace(MISSION, planner=planner, judge=judge))

    edited, (explanation,) = reconcile(BEGUN, new)

    assert edited.run_spec.mission == replace(MISSION, judge=judge)
    assert "--fresh" in explanation


def test_a_sign_off_that_comes_late_says_which_commits_lack_it():
    def explanations(head, **commit):
        new = replace(RUN_SPEC, mission=replace(MISSION, commit=CommitSpec(**commit)))
        return reconcile(SimpleNamespace(**vars(BEGUN), base="base", head=head), new)[1]

    assert "keep their messages" in explanations("landed", signoff=True)[0]
    assert explanations("base", signoff=True) == []
    assert explanations("landed", signoff=True, squash=True) == []


def test_an_edit_of_hosts_applies_and_has_the_gate_run_again():
    new = replace(RUN_SPEC, mission=replace(MISSION, sandbox=SandboxSpec(hosts=("a.test",))))
    edited, explanations = reconcile(BEGUN, new)
    assert (edited.changes, explanations) == (('sandbox.hosts: unset -> ["a.test"]',), [])
    assert edited.run_spec.gate != RUN_SPEC.gate
    assert not new.mission.sandbox.closed


def test_a_resumed_run_with_five_carried_folders_repeats_nothing(project):
    project.numbered(2)
    project.commit({".gitignore": "node_modules\n"} | {f"{p}/package.json": "{}" for p in "abcde"})
    project.write({f"{package}/node_modules/x": "" for package in "abcde"})
    project.mission(
        judge={"gate": f"echo >> {project.shared}/trace"}, approval={"paths": ["f02.txt"]}
    )
    project.run(code=3, env={"PYTHONHASHSEED": "1"})
    gate_runs = project.trace()

    again = project.run(code=3, env={"PYTHONHASHSEED": "2"})

    assert "carried" not in again.err
    assert project.trace() == gate_runs
    assert ", ".join(f"{p}/node_modules" for p in "abcde") in project.cli("check").out
