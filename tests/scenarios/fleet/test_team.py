"""One run, from several clones and state folders."""

import pytest

from tests.project import Project
from tests.server import user_server


def clone_of(project, name):
    other = Project(project.folder / name)
    other.git("pull", "--quiet", str(project.root), "main")
    other.write({"nightcrew.toml": (project.root / "nightcrew.toml").read_text()})
    return other


@pytest.mark.slow
def test_two_clones_share_one_run_and_nothing_is_done_twice(project, hire, tmp_path):
    names = project.numbered(3)
    worker = {"command": f"echo {{paths}} >> {project.shared}/trace; sed -i s/old/new/ {{paths}}"}
    project.mission(worker=worker)
    colleague, stranger = clone_of(project, "colleague"), clone_of(project, "stranger")
    with user_server(tmp_path / "server", "-js", "-sd", ".") as url:
        bus = ("--nats", url)
        project.cli("submit", *bus, "--pilot", 1)
        assert "This joins job-" in colleague.cli("submit", *bus).err
        hire(url, "planner worker judge")
        project.wait_for_status(lambda run: run["stopped_by"] == "pilot", *bus)
        (listed,) = colleague.cli("runs", *bus, "--json").json["runs"]
        assert (listed["status"], listed["done"], listed["tasks"]) == ("stopped", 1, 3)
        assert f"nightcrew resume {listed['run']} --nats" in colleague.cli("status", *bus).out

        project.mission(worker=worker, budget={"breaker": 7})
        project.cli("reload", *bus)
        project.cli("resume", listed["run"], *bus, cwd=tmp_path)
        done = colleague.cli("submit", *bus, "--wait", "--json")

        assert sorted(project.trace()) == done.paths("accepted") == names
        assert "budget.breaker: 7" not in project.cli("logs", *bus).out
        (stranger.root / "nightcrew.toml").unlink()
        stranger.cli("fetch", *bus)
        heads = {each.git("rev-parse", project.branch) for each in (colleague, stranger)}
        assert heads == {done.json["head"]}

        stranger.mission(goal="Another goal.")
        stranger.env["NIGHTCREW_HOME"] = str(tmp_path / "another-home")
        stranger.git("branch", "-D", project.branch)
        assert f"another run named job, with another base or mission: {listed['run']}" in (
            stranger.cli("submit", *bus).err
        )
        assert colleague.cli("status", *bus, "--json").json["head"] == done.json["head"]
        assert "Several runs" in project.cli("status", "job", *bus, cwd=tmp_path, code=2).err
        assert len(project.cli("runs", *bus).out.splitlines()) == 3


def test_runs_gives_runs_of_one_name_in_two_repositories_names_that_commands_accept(project):
    project.numbered(1)
    project.mission()
    other = clone_of(project, "other")
    other.env["NIGHTCREW_HOME"] = str(project.home)
    other.mission(worker={"command": "false"})
    project.run()
    other.run(code=1)

    listed = project.cli("runs", "--json").json["runs"]

    assert [run["status"] for run in listed] == ["incomplete", "succeeded"]
    for run in listed:
        found = project.cli("status", run["run"], "--json", cwd=project.folder).json
        assert found["status"] == run["status"]
