"""`check` rehearses the worker, and explains a gate that fails only in the sandbox."""

import json
import re
import socket
import tomllib

import pytest

PYTHON = "/usr/bin/python3"


def follow(advice):
    """The mission's tables with the first line that the advice gives."""
    table, line = re.search(r"under \[(\w+)\], write `(.*?)`", advice).groups()
    return {table: tomllib.loads(line)}


@pytest.fixture
def service():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def test_the_worker_is_tried_on_one_task_and_nothing_is_kept(project):
    project.numbered(2)
    worker = 'grep -q "Say new" "$NIGHTCREW_PROMPT_FILE" && sed -i s/old/new/ {paths}'
    planner = {"glob": "*.txt", "check": "grep -q new {paths}"}
    project.mission(worker={"command": worker}, planner=planner, sandbox=None)
    before = project.fingerprint()

    out = project.cli("check").out

    assert re.findall(r"(?m)^    [-+].*", out)[1:] == ["    +++ b/f01.txt", "    -old", "    +new"]
    assert "The task's check passes" in out
    assert project.fingerprint() == before


def test_a_change_that_would_be_refused_is_warned_of(project):
    project.numbered(2)
    project.mission(worker={"command": "sed -i s/old/new/ *.txt"}, sandbox=None)
    assert re.search("would be refused: .*repo.allow: f02.txt", project.cli("check").out)


def test_a_file_that_the_worker_deleted_is_not_said_to_be_untracked(project):
    project.numbered(1)
    project.mission(worker={"command": "rm {paths}; cat {paths}"}, sandbox=None)
    assert "cat f01.txt` exited with 1.\n" in project.cli("check").out


@pytest.mark.parametrize("opening", ["write", "network", "hosts", "none", "socket"])
def test_a_worker_that_could_spend_or_write_elsewhere_is_not_tried(project, opening, monkeypatch):
    project.numbered(1)
    shared = [str(project.shared)]
    boxes = {"write": {"write": shared}, "network": {"network": True}, "none": {"kind": "none"}}
    boxes["hosts"] = {"hosts": ["a.test"]}
    monkeypatch.chdir(project.shared)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("service")
    project.mission(
        worker={"command": f"echo >> {project.shared}/trace; echo new > {{paths}}"},
        sandbox=boxes.get(opening, {"read": shared}),
    )
    out = project.cli("check").out
    assert "Worker: not tried" in out
    assert "+new" not in out
    assert not project.trace()


def test_a_codemod_outside_the_repository_is_said_to_be_hidden(project):
    project.numbered(1)
    script = project.shared / "codemod.sh"
    script.write_text('sed -i s/old/new/ "$@"')
    said = f"The sandbox hides {script}, which sandbox.read can show"
    # As jscodeshift does, this one exits with 0 without its script.
    project.commit({"quiet": f'sh {script} "$@"; true'})
    project.mission(worker={"command": "sh quiet {paths}"}, sandbox=None)
    assert f"It changed nothing. {said}" in project.cli("check").out

    project.mission(worker={"command": f"sh {script} {{paths}}"}, sandbox=None)
    reason = project.run(code=1).tasks["t1"]["reason"]
    assert said in reason

    project.mission(worker={"command": f"sh {script} {{paths}}"}, **follow(reason))
    assert "+new" in project.cli("check").out


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("import app._built", "Worktrees lack app/_built.py"),
        ("open('{shared}/data.csv')", "The sandbox hides {shared}/data.csv"),
        (
            "socket.create_connection(('localhost', {port}))",
            "port {port}, and the sandbox's network",
        ),
        ("os.environ['SHOP_URL']", "The gate names SHOP_URL"),
        ("sys.exit(not os.getenv('SHOP_URL'))", "The gate names SHOP_URL"),
        ("import vendored", "The missing module is on PYTHONPATH"),
    ],
    ids=["ignored", "hidden", "service", "variable", "silent", "path"],
)
def test_the_line_that_is_advised_for_a_failing_gate_makes_it_pass(project, service, test, cause):
    facts = {"shared": project.shared, "port": service.getsockname()[1]}
    # A traceback would be taken for one of nightcrew's.
    start = "import os, socket, sys\nsys.tracebacklimit = 0\n"
    files = {"app/__init__.py": "", "app/_built.py": "", ".gitignore": "_built.py\nnotes\n"}
    project.commit(files | {"test.py": start + test.format(**facts), "notes": ""})
    project.commit({"lib/vendored.py": ""})
    project.env["PYTHONPATH"] += ":lib"
    (project.shared / "data.csv").touch()
    project.env |= {"SHOP_URL": "only-in-the-shell", "UNRELATED": "1"}
    judge = {"gate": f"{PYTHON} test.py", "retest": False}
    project.mission(judge=judge, sandbox=None)

    causes = project.cli("check", code=2).err.partition("the likely cause:\n")[2]

    assert cause.format(**facts) in causes
    assert len(causes.splitlines()) == 1
    assert "only-in-the-shell" not in causes
    service.setblocking(False)
    with pytest.raises(BlockingIOError):
        service.accept()
    project.mission(judge=judge, **{"sandbox": None} | follow(causes))
    assert "Gate: passes" in project.cli("check").out


@pytest.mark.parametrize(
    ("kind", "gate", "cause"),
    [
        ("bubblewrap", "test -f .env", 'write `carry = [".venv", ".env"]`'),
        ("bubblewrap", "touch .venv/x", ".venv, which is carried and so read-only"),
        ("bubblewrap", "echo 'getaddrinfo EAI_AGAIN a.invalid'; false", "reach another host"),
        ("bubblewrap", "no-such-runner", "no-such-runner is not installed"),
        ("bubblewrap", "git diff main...", "asks git for main, and worktrees have tags but no"),
        (
            "landlock",
            "echo '[1:1:FATAL:sandbox/linux/services/proc_util.cc:39] Check failed'; false",
            "write `loopback = true` and `proc = true`",
        ),
        ("landlock", "cat /proc/self/stat", "write `proc = true`"),
        (
            "landlock",
            f"{PYTHON} -c 'import socket; socket.socket()' 2>&1 | tail -4; false",
            "write `loopback = true`",
        ),
    ],
)
def test_other_causes_are_named(project, kind, gate, cause):
    project.commit({".gitignore": ".env\n.venv\n", ".env": "", ".venv/a": "", "test.sh": gate})
    project.mission(judge={"gate": "sh test.sh"}, sandbox={"kind": kind})
    assert cause in project.cli("check", code=2).err.partition("the likely cause:")[2]


def test_a_host_that_set_up_or_the_gate_was_refused_is_named(project, service):
    address = f"127.0.0.1:{service.getsockname()[1]}"
    fetch = f"no_proxy= NO_PROXY= git ls-remote http://{address}/ 2>/dev/null"
    project.commit({"a.txt": "old", "fetch": fetch})
    box = {"hosts": ["a.test"]}

    project.mission(repo={"setup": "sh fetch"}, sandbox=box)
    assert (
        f"exited with 128. nightcrew refused a connection to {address}" in project.run(code=2).err
    )

    project.mission(judge={"gate": "sh fetch"}, sandbox=box)
    assert follow(project.cli("check", code=2).err) == {"sandbox": {"hosts": ["a.test", address]}}


def test_a_gate_can_commit_in_a_repository_of_its_own_as_the_user(project):
    project.numbered(1)
    (project.folder / "user/.gitconfig").write_text("[user]\nname = Ann\nemail = a@x\n")
    commit = "cd $TMPDIR && git init -q && git commit -q --allow-empty -m A"
    project.mission(judge={"gate": f"{commit} && git log | grep 'Ann <a@x>'"})
    assert "Gate: passes" in project.cli("check").out


def test_with_no_clue_the_differences_are_listed_and_a_run_points_to_check(project):
    project.commit(
        {".gitignore": "secrets\n", "secrets": "", "deep.sh": "echo $SHOP $OPENAI_API_KEY"}
    )
    project.env |= {"SHOP": "1", "OPENAI_API_KEY": "dummy"}
    project.mission(judge={"gate": "false"})

    said = project.cli("check", code=2).err

    assert "names no cause" in said
    assert re.findall("`(.* = .*)`", said) == ['carry = ["secrets"]', 'env = ["SHOP"]']
    assert "`nightcrew check` looks for the cause" in project.run(code=2).err


def test_finished_stories_are_shown_as_done_and_ignored_keys_are_named(project):
    stories = [{"id": name, "title": "Cart", "passes": True, "labels": []} for name in "AB"]
    project.commit({"prd.json": json.dumps({"branchName": "x", "userStories": stories})})
    project.mission(planner={"file": "prd.json"}, sandbox=None)

    assert project.cli("check").out.endswith(
        "Tasks: 0 to do, 2 done\n  A  Cart (done)\n  B  Cart (done)\n"
        "  Keys that are ignored: branchName, labels.\n"
    )


def test_a_feature_list_runs_in_the_order_of_its_dependencies(project):
    features = [
        {"id": 3, "description": "Pay", "status": "pending", "dependencies": [2]},
        {"id": 2, "description": "Cart", "status": "in_progress", "dependencies": [1]},
        {"id": 1, "description": "List", "status": "done", "dependencies": []},
    ]
    project.commit({"feature_list.json": json.dumps(features), "log": ""})
    worker = {"command": "echo $NIGHTCREW_TASK_ID >> log"}
    project.mission(planner={"file": "feature_list.json"}, worker=worker)
    project.run()
    assert project.on_branch("log") == "2\n3"


def test_a_gate_that_fails_only_on_a_copy_of_set_up_is_told_from_a_flaky_one(project):
    project.numbered(1)
    keys = {"judge": {"gate": "pwd | cksum | cmp - place"}, "sandbox": {"kind": "landlock"}}
    project.mission(repo={"setup": "pwd | cksum > place"}, **keys)
    assert "write `reuse_setup = false`" in project.cli("check", code=2).err

    project.mission(repo={"setup": "pwd | cksum > place", "reuse_setup": False}, **keys)
    assert "every worktree and gate run, because repo.reuse_setup" in project.cli("check").out
