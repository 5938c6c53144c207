"""A worker corrects a model's task: its scope, its obsolete tests and its check."""

import pytest

from common.agent.tool import ToolError
from common.domain.mission.mission import JudgeSpec, Mission, PlannerSpec, RepoSpec, Rung
from common.domain.mission.run_spec import RunSpec, Scaffold, Source
from common.domain.mission.task import Task
from tests.loopback import call, calls, steps
from tests.loopback.roles import about, bash, by_task, entry, plan, task_of, verdict
from worker.amendments import AmendTask, amended

FINISH = call("finish", handoff="Did: it.")
TASK = Task("a", "Do a", paths=("src/a.py",), check="sh checks/a.sh")
TESTS = "def test_kept():\n    assert len('a') == 1\n\n\ndef test_old():\n    assert len('') == 0\n"


def amend(**more):
    return call("amend_task", reason="It is needed.", **more)


def run_spec(allow=(), judge="m", check=None, by_model=("checks/",)):
    mission = Mission(
        "job",
        "goal",
        PlannerSpec(model="m", check=check),
        (Rung(model="m"),),
        JudgeSpec("true", model=judge),
        repo=RepoSpec(allow=allow, protect=("vendor/",)),
    )
    return RunSpec(mission, Source("base"), scaffold=Scaffold("true", (), protect=by_model))


@pytest.mark.parametrize(
    ("mission", "amendment", "words"),
    [
        ({}, {"paths": ("vendor/x.py",)}, "protected by the user"),
        ({}, {"check_files": ("vendor/x.py",)}, "protected by the user"),
        ({}, {"paths": ("checks/a.sh",)}, "name it in check_files"),
        ({}, {"paths": ("../x",)}, "leads out"),
        ({}, {"check_files": ("Makefile",)}, "not among the check files"),
        ({"allow": ("src/",)}, {"paths": ("lib/x.py",)}, "outside repo.allow"),
        ({"judge": None}, {"check": "true"}, "no judge.model"),
        ({"judge": None}, {"obsolete_tests": ("test_a.py",)}, "no judge.model"),
        ({"check": TASK.check}, {"check": "true"}, "not the user's"),
        ({}, {}, "amends nothing"),
    ],
)
def test_what_cannot_be_amended(mission, amendment, words):
    with pytest.raises(ToolError, match=words):
        amended(run_spec(**mission), TASK, AmendTask("why", **amendment))


def test_neither_a_widened_folder_nor_a_models_pattern_opens_what_the_user_protects():
    spec = run_spec(by_model=("!/vendor/x.py",))
    wide = amended(spec, TASK, AmendTask("why", paths=("vendor", "lib")))

    assert spec.trespass(["lib/x.py"], wide) is None
    assert spec.trespass(["vendor/x.py"], wide).cause == "protected"


@pytest.mark.slow
def test_a_task_is_widened_and_deletes_a_test_within_one_attempt(project, provider):
    shorten = "sed -i '/test_old/,$d' "
    worker = {
        "wide": steps(
            calls(bash("echo new | tee wide.txt other.txt"), FINISH),
            calls(amend(paths=["other.txt"]), FINISH),
        ),
        "declared": steps(calls(bash(shorten + "test_a.py"), FINISH)),
        "asked": steps(
            calls(bash(shorten + "test_b.py"), FINISH),
            calls(amend(obsolete_tests=["test_b.py"]), FINISH),
        ),
        "denied": steps(calls(bash(shorten + "test_c.py"), FINISH)),
    }
    tasks = plan(
        entry("wide"),
        entry("declared", obsolete_tests=["test_a.py"]),
        entry("asked", "test_b.py"),
        entry("denied", obsolete_tests=["test_c.py"]),
    )

    def judge(seen):
        return verdict("retry", "It is needed.") if task_of(seen) == "denied" else verdict("accept")

    project.commit({f"test_{name}.py": TESTS.replace("old", f"old_{name}") for name in "abc"})
    planner = by_task({None: steps(tasks), "denied": steps(plan())})
    project.mission(
        planner={"model": project.model(provider, "planner", planner)},
        worker={"model": project.model(provider, "worker", by_task(worker)), "attempts": 1},
        judge={
            "gate": "python -m pytest -q -p no:cacheprovider --junitxml=report.xml",
            "model": project.model(provider, "judge", judge),
        },
        budget={"iterations": 1},
    )
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    done = project.run(code=3)

    assert done.states == dict.fromkeys(worker, "accepted") | {"denied": "failed"}
    assert project.on_branch("other.txt") == "new"
    assert ["test_old" in project.on_branch(f"test_{n}.py") for n in "abc"] == [False, False, True]
    assert "add the paths with amend_task" in about(provider.requests, "wide", "worker")[1].last
    assert "deleted tests: test_old_b" in about(provider.requests, "asked", "worker")[1].last
    assert "obsolete tests from: test_b.py" in about(provider.requests, "asked", "judge")[0].prompt
    assert "wide: widened to: other.txt" in done.err


def test_the_initializers_check_is_repaired_only_with_consent_and_must_still_fail_first(
    project, provider
):
    def feature(name, check):
        return entry(name, f"{name}.sh", steps=[f"Run {name}"], check=check)

    features = [
        feature("script", "sh checks/script.sh"),
        feature("command", "tset -e command.sh"),
        feature("hollow", "test -e hollow.sh.typo"),
        feature("idle", "false"),
    ]
    skeleton = calls(
        call("write", path="checks/script.sh", text="test -e scirpt.sh\n"),
        call("submit_project", smoke="true", features=features, protect=["checks/"]),
    )
    worker = {
        "script": steps(
            calls(
                amend(check_files=["checks/script.sh"]),
                bash("touch script.sh; sed -i s/scirpt/script/ checks/script.sh"),
                FINISH,
            )
        ),
        "command": steps(
            calls(amend(check="test -e command.sh"), bash("touch command.sh"), FINISH)
        ),
        "hollow": steps(calls(amend(check="true"), bash("touch hollow.sh"), FINISH)),
        "idle": steps(calls(amend(check="true"), FINISH)),
    }
    planner = by_task({None: steps(skeleton), "hollow": steps(plan())})
    judge = steps(verdict("accept", unverified=["how it looks"]))
    project.commit()
    project.mission(
        planner={"model": project.model(provider, "planner", planner), "initialize": True},
        worker={"model": project.model(provider, "worker", by_task(worker)), "attempts": 1},
        judge={"gate": "true", "model": project.model(provider, "judge", judge)},
    )

    done = project.run(code=1)

    assert [done.states[name] for name in worker] == ["accepted", "accepted", "failed", "skipped"]
    assert "proves nothing" in done.tasks["hollow"]["reason"]
    (founding,) = about(provider.requests, "skeleton", "judge")
    assert "The initializer has written a skeleton" in founding.system
    assert "script: Do script\n  Steps: Run script" in founding.prompt
    (review,) = about(provider.requests, "command", "judge")
    assert "needs your consent" in review.prompt
    assert "The check was:\n\n```\ntset -e command.sh" in review.prompt
    assert "- Run command" in review.prompt
    report = project.cli("report").out
    assert "The reviewer of script could not verify: how it looks" in report
    assert "repairs its own check" in report
    assert "passed only a repaired check: idle" in report
