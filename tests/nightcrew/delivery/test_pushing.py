import pytest

from common.git.remote import without_login
from tests.loopback.git_host import git_host
from tests.project import wait_until
from tests.server import user_server

PASSWORD = "correct-horse-9"


@pytest.fixture
def origin(project):
    project.numbered(2)
    path = project.folder / "origin.git"
    project.git("clone", "--quiet", "--bare", ".", path)
    return path


@pytest.fixture
def hosted(project, origin):
    """The origin behind `git http-backend` and a password. Yields its URL."""

    with git_host(project, origin, f"me:{PASSWORD}") as address:
        yield f"http://me:{PASSWORD}@{address}/origin.git"


def remote_head(project, origin):
    return project.git("-C", origin, "rev-parse", "-q", "--verify", project.branch, check=False)


def test_submit_pushes_to_the_url_and_its_password_goes_nowhere(project, origin, hosted):
    hook = origin / "hooks/pre-receive"
    hook.write_text(f"#!/bin/sh\necho closed to {hosted}; exit 1\n")
    hook.chmod(0o755)
    command = "(env; git config --list; git remote -v) > {paths}"
    project.mission(repo={"url": hosted}, worker={"command": command})
    with user_server(project.folder / "server", "-js", "-sd", ".") as url:
        for role in ("planner", "worker", "judge"):
            project.start(role, "--nats", url, cwd=project.folder)

        refused = project.cli("submit", "--nats", url, "--wait", "--json")
        hook.unlink()
        done = project.cli("submit", "--nats", url, "--json")

    assert "Warning: The branch nightcrew/job on http://127.0.0.1" in refused.err
    assert "closed to" in refused.err
    assert "Pushed nightcrew/job to http://127.0.0.1" in done.err
    assert remote_head(project, origin) == done.json["head"] != done.json["base"]
    assert PASSWORD not in project.git("-C", origin, "log", "-p", project.branch)
    for folder in (project.home, project.folder / "server", project.folder / "output"):
        written = (path for path in folder.rglob("*") if path.is_file())
        assert not [path for path in written if PASSWORD.encode() in path.read_bytes()]


def test_a_token_that_is_refused_is_not_repeated(project, hosted):
    project.mission(repo={"url": hosted.replace("me:", "")})

    error = project.cli("run", code=2).err

    assert "Cannot fetch repo.url" in error
    assert PASSWORD not in error


@pytest.mark.parametrize(
    ("password", "echo"), [("p%40ssword", "p@ssword"), ("pass@word", "word"), ("pass/word", "word")]
)
def test_no_part_of_an_awkward_password_is_repeated(password, echo):
    url = f"https://me:{password}@host.invalid/repo"
    assert without_login(f"{url}: no {echo}", url) == "https://host.invalid/repo: no ***"


@pytest.mark.slow
def test_heads_are_pushed_as_they_land_and_only_our_own_are_replaced(project, origin):
    project.mission(repo={"push": True})
    assert "git remote add origin" in project.cli("run", code=2).err

    project.git("remote", "add", "origin", origin)
    tasks = project.task_file(
        {"id": "a", "title": "a", "paths": ["f01.txt"]},
        {"id": "b", "title": "b", "paths": ["f02.txt"], "after": ["a"]},
    )
    command = f"[ $NIGHTCREW_TASK_ID = a ] || {{ {project.hold()}; }}; date +%N > {{paths}}"
    project.mission(repo={"push": True}, planner=tasks, worker={"command": command})
    run = project.start("run", "--json")
    early = wait_until(lambda: remote_head(project, origin), "the first push")
    project.release()
    first = run.finish(0)
    assert early == first.tasks["a"]["commit"]
    assert remote_head(project, origin) == first.json["head"]

    assert "on the remote follows" in project.cli("rollback", early).err
    redone = project.run().json["head"]
    assert remote_head(project, origin) == redone != first.json["head"]

    second = project.run("--fresh").json["head"]
    assert remote_head(project, origin) == second != redone

    theirs = project.git("commit-tree", "-p", second, "-m", "Theirs", f"{second}^{{tree}}")
    project.git("push", "origin", f"{theirs}:refs/heads/{project.branch}")
    assert "nightcrew did not push" in project.run(code=3).json["reason"]
    assert remote_head(project, origin) == theirs


def test_run_pushes_only_when_it_is_asked_to(project, origin):
    project.mission(repo={"url": str(origin)})
    head = project.run().json["head"]
    assert not remote_head(project, origin)

    project.mission(repo={"url": str(origin), "push": True})
    project.run()
    assert remote_head(project, origin) == head
