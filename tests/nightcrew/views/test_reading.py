from contextlib import closing

import pytest

from tests.project import Project, wait_until


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run with one task that landed and one whose gate printed escape sequences."""
    with closing(Project(tmp_path_factory.mktemp("finished"))) as project:
        project.numbered(2)
        tasks = (
            {"id": "good", "title": "<b>a | b</b>", "paths": ["f01.txt"], "check": "true"},
            {"id": "bad", "title": "Bad", "paths": ["f02.txt"]},
        )
        gate = r"grep -q old f02.txt || { printf '\033]0;title\007\033[2Jit broke\n'; false; }"
        project.mission(
            non_goals=["No renames."], planner=project.task_file(*tasks), judge={"gate": gate}
        )
        project.run(code=1)
        yield project


def test_status_puts_what_needs_a_person_first(finished):
    text = finished.cli("status").out
    assert text.index("Needs you") < text.index("| it broke") < text.index("Review the branch")
    assert "\x1b" not in text


def test_show_gives_the_command_its_diff_and_the_failure_in_order(finished):
    text = finished.cli("show", "f02.txt").out
    assert text.index("sed -i s/old/new/ f02.txt") < text.index("+new") < text.index("| it broke")
    assert "\x1b" not in text


def test_logs_can_be_limited_to_one_task(finished):
    text = finished.cli("logs", "--task", "bad").out
    assert "bad: failed" in text
    assert "good" not in text


def test_export_is_markdown_in_which_a_title_stays_text(finished):
    text = finished.cli("export").out
    headings = [line[3:] for line in text.splitlines() if line.startswith("## ")]
    assert headings == ["Goal", "Progress", "Decisions", "Open issues", "Verification", "Budget"]
    assert r"\<b\>a \| b\</b\>" in text
    assert "| yes | check, gate |" in text
    assert "\x1b" not in text


def test_a_run_is_found_by_name_from_anywhere_and_a_wrong_name_gets_a_hint(finished):
    assert finished.cli("status", "job", "--json", cwd=finished.folder).json["run"] == "job"
    assert "Did you mean good?" in finished.cli("show", "goood", code=2).err
    assert "The runs are: job" in finished.cli("status", "jib", code=2).err


def test_status_before_any_run_says_so(project):
    assert "no run here" in project.cli("status", code=2).err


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
