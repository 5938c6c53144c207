from tests.project import wait_until


def test_init_writes_a_mission_that_checks_and_runs_and_overwrites_nothing(project):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"
    project.commit({"app.py": "", "tests/__init__.py": "", "tests/test_app.py": test})
    project.cli("init")
    written, before = (project.root / "nightcrew.toml").read_text(), project.fingerprint()

    checked = project.cli("check").out

    assert "Gate: passes on the base" in checked
    assert "app.py" in checked
    assert project.fingerprint() == before
    assert not list(project.home.glob("runs/*"))
    assert set(project.run().states.values()) == {"skipped"}
    assert "exists already" in project.cli("init", code=2).err
    assert (project.root / "nightcrew.toml").read_text() == written


def test_a_finished_run_can_be_read_in_every_form_and_its_text_stays_text(project):
    project.numbered(2)
    tasks = (
        {"id": "good", "title": "<b>a | b</b>", "paths": ["f01.txt"], "check": "true"},
        {"id": "bad", "title": "Bad", "paths": ["f02.txt"]},
    )
    gate = r"grep -q old f02.txt || { printf '\033]0;title\007\033[2Jit broke\n'; false; }"
    project.mission(
        non_goals=["No renames."], planner=project.task_file(*tasks), judge={"gate": gate}
    )
    assert "no run here" in project.cli("status", code=2).err
    project.run(code=1)

    status, shown = project.cli("status").out, project.cli("show", "f02.txt").out
    logs, exported = project.cli("logs", "--task", "bad").out, project.cli("export").out

    assert (
        status.index("Needs you") < status.index("| it broke") < status.index("Review the branch")
    )
    assert (
        shown.index("sed -i s/old/new/ f02.txt") < shown.index("+new") < shown.index("| it broke")
    )
    assert "\x1b" not in status + shown + exported
    assert "bad: failed" in logs
    assert "good" not in logs
    headings = [line[3:] for line in exported.splitlines() if line.startswith("## ")]
    assert headings == ["Goal", "Progress", "Decisions", "Open issues", "Verification", "Budget"]
    assert r"\<b\>a \| b\</b\>" in exported
    assert "| yes | check, gate |" in exported
    assert "Did you mean good?" in project.cli("show", "goood", code=2).err
    assert "The runs are: job" in project.cli("status", "jib", code=2).err
    assert project.cli("status", "job", "--json", cwd=project.folder).json["run"] == "job"


def test_logs_follow_a_run_to_its_end(project):
    project.numbered(1)
    project.mission(worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"})
    run = project.start("run")
    project.reached()
    assert "f01.txt, attempt 1 by the command" in project.cli("status").out
    logs = project.start("logs", "--follow")
    wait_until(lambda: "takes" in logs.out)

    project.release()

    run.finish(0)
    assert logs.finish(0).out.count("t1: landed as") == 1
