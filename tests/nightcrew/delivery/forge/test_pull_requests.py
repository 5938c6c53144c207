import pytest

from tests.loopback.forge import TOKEN, Forge
from tests.loopback.inbox import Hooks
from tests.project import wait_until
from tests.server import user_server

pytestmark = pytest.mark.slow


def test_a_forge_that_opens_it_and_drops_the_connection_has_one_pull_request(project):
    project.numbered(2)
    with Forge(project) as forge, Hooks() as hooks:
        project.env["HOOK"] = hooks.url("/hook")
        project.mission(
            pull_request=forge.table(draft=True),
            notify=[{"kind": "webhook", "url_env": "HOOK"}],
            worker={"command": "env > {paths}"},
        )
        forge.faults["POST"], forge.sees_duplicates = ["drop"], False

        done = project.run()

    [pull], [link] = forge.pulls, done.json["pull_requests"]
    assert len(forge.sent("POST")) == 1
    assert project.status().json["pull_requests"] == [link]
    assert (link["number"], link["branch"], link["state"]) == (1, project.branch, "open")
    assert (pull.branch, pull.base, pull.draft) == (project.branch, "main", True)
    assert pull.head == done.json["head"]
    assert "# job: succeeded" in pull.body
    assert link["url"] in done.err
    assert link["url"] in hooks.posts[0].body["body"]
    assert TOKEN not in project.on_branch("f01.txt")
    for folder in (project.home, project.folder / "output"):
        written = (path for path in folder.rglob("*") if path.is_file())
        assert not [path for path in written if TOKEN.encode() in path.read_bytes()]


def test_a_failed_delivery_is_retried_alone_and_what_people_did_is_respected(project):
    project.numbered(2)
    project.git("switch", "--quiet", "--create", "develop")
    with Forge(project) as forge:
        gate = f"echo ran >> {project.shared}/trace"
        project.mission(pull_request=forge.table(), judge={"gate": gate})
        assert "Export GITHUB_TOKEN" in project.cli("run", code=2, env={"GITHUB_TOKEN": ""}).err
        assert not project.trace()

        forge.faults["POST"] = [(403, {})]
        failed = project.run(code=3)
        assert "Let the token in GITHUB_TOKEN write" in failed.json["reason"]
        assert TOKEN not in failed.out + failed.err
        gates = project.trace()

        project.run()
        [pull] = forge.pulls
        assert (pull.base, project.trace()) == ("develop", gates)

        theirs = project.git("commit-tree", "-p", pull.head, "-m", "Mine", f"{pull.head}^{{tree}}")
        project.git("push", "origin", f"{theirs}:refs/heads/{project.branch}")
        project.commit({"other": "The base moves on, so the same diff has new commits.\n"})
        assert "nightcrew did not push" in project.run("--fresh", code=3).json["reason"]
        assert forge.head(project.branch) == theirs

        pull.state = "merged"
        forge.git("branch", "-D", project.branch)
        assert project.run().json["pull_requests"][0]["state"] == "merged"
        assert (forge.pulls, forge.head(project.branch)) == ([pull], "")


def test_a_follower_on_another_host_replaces_what_a_killed_one_pushed(project):
    project.numbered(1)
    bus = user_server(project.folder / "server", "-js", "-sd", ".")
    with Forge(project, "gitlab") as forge, bus as url:
        for role in ("planner", "worker", "judge"):
            project.start(role, "--nats", url, cwd=project.folder)
        project.mission(pull_request=forge.table())
        forge.faults["POST"], forge.sees_duplicates = ["hold"], False
        first = project.start("submit", "--nats", url, "--wait")
        [pull] = wait_until(lambda: forge.pulls, "the merge request")
        first.kill("run")
        pull.body = f"Please look.\r\n{pull.body}\r\nThanks."

        project.git("branch", "-D", project.branch)
        project.mission(pull_request=forge.table(), worker={"command": "echo newer > {paths}"})
        elsewhere = {"NIGHTCREW_HOME": str(project.folder / "elsewhere")}
        done = project.cli("submit", "--nats", url, "--wait", "--json", "--fresh", env=elsewhere)

        ask = ("status", "job", "--nats", url, "--forge")
        assert "(open, CI: none, conflicts: not known yet)" in project.cli(*ask, env=elsewhere).out
        forge.requests.clear()
        (project.root / "nightcrew.toml").unlink()
        assert "read from the mission file here" in project.cli(*ask, env=elsewhere).out
        assert not forge.requests, "the bus does not choose where a token goes"

    assert forge.pulls == [pull]
    assert forge.head(project.branch) == done.json["head"]
    assert pull.body.startswith(f"Please look.\r\n<!-- nightcrew head={done.json['head']}")
    assert pull.body.endswith("end -->\r\nThanks.")
    assert pull.body.count("# job: succeeded") == 1


def test_parts_pass_the_gate_alone_and_those_that_cannot_are_kept_together(project):
    names = ["api/a.txt", "app/a.txt", "docs/a.txt", "docs/b.txt"]
    owners = "* @acme/rest\n/api/ @acme/api\n/app/ @acme/app\n"
    project.commit(dict.fromkeys(names, "old\n") | {".github/CODEOWNERS": owners})
    tasks = [{"id": f"t{n}", "title": name, "paths": [name]} for n, name in enumerate(names)]
    tasks[1]["after"] = ["t0"]
    gate = (
        f"git rev-parse HEAD >> {project.shared}/trace; "
        "grep -q old app/a.txt || grep -q new api/a.txt"
    )
    with Forge(project) as forge:
        table = forge.table(split="codeowners")
        project.mission(pull_request=table, planner=project.task_file(*tasks), judge={"gate": gate})
        done = project.run()
        gated = project.trace()
        again = project.run()
        bodies = [pull.body for pull in forge.pulls]

        forge.pulls[0].body += "\nLooks fine."
        warned = project.cli("rollback", done.json["base"]).err
        project.cli("cancel")
        undone = project.run(code=1)

    changed = [forge.git("diff", "--name-only", "main", p.branch).split() for p in forge.pulls]
    assert changed == [names[:2], names[2:]]
    assert all(forge.head(pull.branch) in gated for pull in forge.pulls)
    assert not forge.head(project.branch)
    assert "Kept together: @acme/api, @acme/app, because @acme/app fails alone" in done.err
    assert "Kept together" in bodies[0]
    assert "docs/a.txt" not in bodies[0]
    assert "@acme" not in "".join([*bodies, *(pull.title for pull in forge.pulls)])
    assert (project.trace(), again.json["pull_requests"]) == (gated, done.json["pull_requests"])
    assert not project.worktrees()

    for pull, link in zip(forge.pulls, done.json["pull_requests"], strict=True):
        assert link["url"] in warned
        assert f"{link['url']} is no part of the result any more" in undone.err
        assert (pull.state, "Withdrawn. Do not merge" in pull.body) == ("open", True)
        assert "succeeded" not in pull.body
    assert forge.pulls[0].body.endswith("Looks fine.")
    assert undone.json["pull_requests"] == []


def test_folders_whose_commits_build_on_each_other_stay_together_and_tests_may_not_vanish(project):
    project.commit(dict.fromkeys(["a/f", "b/f", "c/f", "d/f", "e/f"], "old\n"))
    tasks = project.task_file(
        {"id": "a", "title": "a", "paths": ["a/f"]},
        {"id": "ab", "title": "ab", "paths": ["a/f", "b/f"], "after": ["a"]},
        {"id": "c", "title": "c", "paths": ["c/f"]},
        {"id": "d", "title": "d", "paths": ["d/f"], "after": ["c"]},
        {"id": "e", "title": "e", "paths": ["e/f"]},
    )
    case = "grep -q old c/f && ! grep -q old d/f && name=other || name=kept"
    gate = f"{case}; echo \"<testsuite><testcase name='$name'/></testsuite>\" > report.xml"
    with Forge(project, "gitlab") as forge:
        project.mission(
            pull_request=forge.table(split="folder"),
            planner=tasks,
            worker={"command": "echo $NIGHTCREW_TASK_ID | tee {paths}"},
            judge={"gate": gate, "junit": "report.xml"},
        )
        done = project.run()

    assert [pull.branch for pull in forge.pulls] == [f"nightcrew-parts/job/{n}" for n in "ace"]
    assert "a + b fails alone (it does not apply" in done.err
    assert "d fails alone (tests that passed before are gone" in done.err


def test_a_kill_before_the_labels_is_repaired_and_the_forge_is_read_only_on_request(project):
    project.numbered(1)
    with Forge(project) as forge:
        table = forge.table(labels=["tidy"], reviewers=["ann", "stranger"])
        project.mission(pull_request=table)
        forge.faults["POST"] = ["hold"]
        first = project.start("run")
        [pull] = wait_until(lambda: forge.pulls, "the pull request")
        first.kill("run")

        done = project.run()
        [link] = done.json["pull_requests"]
        assert (pull.labels, pull.reviewers) == (["tidy"], ["ann"])
        assert f"Warning: {link['url']} did not get the reviewer stranger: Reviews may" in done.err

        pull.draft, pull.checks, pull.conflicts, forge.requests = True, ["failure"], True, []
        assert (project.status().json["pull_requests"], forge.requests) == ([link], [])
        now = link | {"state": "draft", "ci": "failing", "conflicts": "yes", "error": None}
        for command in ("status", "report"):
            assert project.cli(command, "--forge", "--json").json["pull_requests"] == [now]
        assert "| draft | failing | yes |" in project.cli("report", "--forge").out
        (project.root / "nightcrew.toml").unlink()
        assert "(draft, CI: failing, conflicts: yes)" in project.cli("status", "--forge").out
