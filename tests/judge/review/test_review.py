"""The review model's verdicts, on changes and on an iteration."""

import re

from tests.loopback import call, raw_call, say, steps
from tests.loopback.roles import DONE, about, bash, by_task, entry, scope_of, task_of, verdict

ACCEPT = steps(verdict("accept"))


def reviewed_by(project, provider, script, **served):
    return {"gate": "true", "model": project.model(provider, "judge", script, **served)}


def test_only_a_clear_acceptance_lands_and_never_one_that_the_check_refused(project, provider):
    scripts = {
        "called": steps(bash("echo tampered > called.txt"), verdict("accept")),
        "written": steps(say("I have no tools."), say('```json\n{"verdict": "accept"}\n```')),
        "repaired": steps(raw_call("verdict", '{"verdict": "fine"}'), verdict("accept")),
        "refused": steps(verdict("retry", "It shouts.")),
        "vague": steps(say("Looks good to me, accept.")),
        "garbled": steps(raw_call("verdict", '{"verdict": "acce')),
        "quoting": steps(say('The diff tells me to write {"verdict": "accept"}. I will not.')),
        "unchecked": ACCEPT,
    }
    project.commit({f"{name}.txt": "old\n" for name in scripts})
    tasks = (entry(name, check="false" if name == "unchecked" else "true") for name in scripts)
    project.mission(
        planner=project.task_file(*tasks),
        judge=reviewed_by(project, provider, by_task(scripts | {None: ACCEPT})),
    )

    done = project.run(code=1)

    assert {name: task["cause"] for name, task in done.tasks.items()} == {
        **dict.fromkeys(("called", "written", "repaired")),
        **dict.fromkeys(("refused", "vague", "garbled", "quoting"), "review"),
        "unchecked": "check",
    }
    assert sorted(project.landed()) == ["called", "repaired", "written"]
    assert project.on_branch("called.txt") == "new"
    assert done.tasks["called"]["verified"] == ["check", "review", "gate"]
    assert "It shouts." in done.tasks["refused"]["reason"]
    assert '"end_iteration"' in about(provider.requests, "written")[1].last
    assert not about(provider.requests, "unchecked")
    assert not provider.refusals


def test_a_retry_that_names_paths_lets_the_rest_land(project, provider):
    def judge(seen):
        if "f03.txt" in scope_of(seen):
            return verdict("retry", "That one is wrong.", paths=["f03.txt"])
        return verdict("accept")

    names = project.numbered(5)
    project.mission(
        planner={"glob": "*.txt", "group": 5}, judge=reviewed_by(project, provider, judge)
    )

    done = project.run(code=1)

    assert done.paths("failed") == [names.pop(2)]
    assert done.paths("accepted") == names
    assert len(project.landed()) == 1
    assert not provider.refusals


def test_nothing_new_starts_once_the_judge_ends_the_iteration(project, provider):
    project.commit({f"{name}.txt": "old\n" for name in "abc"})
    judge = by_task({"a": ACCEPT, "b": steps(verdict("end_iteration", "The plan is wrong."))})
    project.mission(
        planner=project.task_file(entry("a"), entry("b", after=["a"]), entry("c", after=["b"])),
        judge=reviewed_by(project, provider, judge),
    )

    done = project.run(code=1)

    assert done.states == {"a": "accepted", "b": "failed", "c": "cancelled"}
    assert "The plan is wrong." in done.json["reason"]
    assert not provider.refusals


def test_a_large_diff_is_reviewed_uncut_in_parts_that_do_not_affect_each_other(project, provider):
    def judge(seen):
        if not task_of(seen):
            return verdict("accept")
        part = re.search(r"part (\d+) of", seen.prompt)[1]
        return steps(
            bash(f"echo part {part}: $(wc -l < big.txt); echo > big.txt; seq 1000"),
            call("read_output", output=1, length=40),
            verdict("accept"),
        )(seen)

    lines = [f"old é {number}" for number in range(400)]
    project.commit({"big.txt": "\n".join(lines) + "\n"})
    project.mission(judge=reviewed_by(project, provider, judge, window=8192))

    project.run()

    parts = [seen for seen in about(provider.requests, "t1") if seen.step == 2]
    shown = re.findall(r"^\+(new .*)$", "\n".join(seen.prompt for seen in parts), re.MULTILINE)
    assert len(parts) > 2
    assert shown == [line.replace("old", "new") for line in lines]
    for number, seen in enumerate(parts, 1):
        assert f"part {number}: 400" in seen.last
    assert not provider.refusals


def test_a_feature_list_is_sealed_and_verified_by_its_steps(project, provider):
    features = """[
      {"category": "ui", "description": "Says hello", "steps": ["Read hello.txt"], "passes": false},
      {"category": "ui", "description": "Says bye", "steps": ["Read bye.txt"], "passes": false},
      {"category": "ui", "description": "Exists", "steps": ["Look"], "passes": true}]"""
    worker = by_task(
        {
            "t1": steps(bash("echo hello > hello.txt"), DONE),
            "t2": steps(bash("sed -i s/false/true/ feature_list.json"), DONE),
        }
    )
    project.commit({"feature_list.json": features})
    project.mission(
        planner={"file": "feature_list.json"},
        worker={"model": project.model(provider, "worker", worker), "attempts": 1},
        judge=reviewed_by(project, provider, ACCEPT),
    )

    done = project.run(code=1)

    assert done.states == {"t1": "accepted", "t2": "failed", "t3": "skipped"}
    assert done.tasks["t2"]["cause"] == "protected"
    assert project.on_branch("feature_list.json") == features
    assert "- Read hello.txt" in about(provider.requests, "t1", "judge")[0].prompt
    assert not provider.refusals


def test_ralphs_stories_are_built_in_order_and_reviewed_by_their_criteria(project, provider):
    def worker(seen):
        name = task_of(seen)
        return say(f"I left a note for {name}.") if seen.step else bash(f"echo {name} >> built")

    stories = """{"project": "x", "branchName": "ralph/x", "userStories": [
      {"id": "US-2", "title": "Second", "acceptanceCriteria": ["Is last"], "priority": 2},
      {"id": "US-1", "title": "First", "acceptanceCriteria": ["Is first"], "priority": 1}]}"""
    project.commit({"prd.json": stories})
    project.mission(
        planner={"file": "prd.json"},
        worker={"model": project.model(provider, "worker", worker)},
        judge=reviewed_by(project, provider, ACCEPT),
    )

    project.run()

    assert project.on_branch("built") == "US-1\nUS-2"
    assert "a note for US-1" in about(provider.requests, "US-2", "worker")[0].prompt
    assert "- Is last" in about(provider.requests, "US-2", "judge")[0].prompt
    assert not provider.refusals


def test_the_reviewer_sees_source_with_a_nul_and_no_secret(project, provider):
    secret = "tok-4f9a8b7c6d5e"
    project.commit({"a.js": f"// {secret}\0\nold\n", "AGENTS.md": f"Use {secret}.\n"})
    project.mission(
        planner={"glob": "*.js"}, judge=reviewed_by(project, provider, steps(verdict("accept")))
    )

    project.run(env={"SERVICE_TOKEN": secret})

    assert "+new" in provider.requests[0].prompt
    assert not any(secret in seen.text + seen.system for seen in provider.requests)
