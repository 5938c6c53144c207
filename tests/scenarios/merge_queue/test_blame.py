"""No change is blamed for a failure that is not its doing."""

import random
import re

import pytest

from tests.scenarios.merge_queue.batch import queue_all


@pytest.mark.parametrize("needed_by", ["gate", "setup"])
def test_a_service_that_stops_blames_nobody_and_the_run_ends_once_it_is_back(project, needed_by):
    names, down = project.numbered(8), project.shared / "down"
    needs_service = f"test ! -e {down} || {{ echo connection $(echo refused); false; }}"
    # Workers begin only once the base has passed, since they can write outside their worktrees.
    worker = f"test -e {project.shared}/back || touch {down}; sed -i s/old/new/ {{paths}}"
    project.mission(
        repo={"setup": needs_service} if needed_by == "setup" else None,
        worker={"command": worker},
        judge={"gate": needs_service if needed_by == "gate" else "true"},
    )

    stopped = project.run(code=3)

    assert stopped.paths("failed") == stopped.paths("accepted") == []
    assert "  | connection refused" in stopped.err
    job = re.findall(r"nightcrew show (j\d+)", stopped.err)[-1]
    assert "connection refused" in project.cli("show", job).out
    assert stopped.json["gate_runs"] <= 12
    down.rename(project.shared / "back")
    assert project.run().paths("accepted") == names


def test_a_gate_that_fails_three_runs_in_ten_blames_nobody(project):
    names, draw = project.numbered(64), random.Random(3)
    # The base shows the flake, and the first batch meets two more.
    codes = [1, 0, 1, 1, *(int(draw.random() < 0.3) for _ in range(200))]
    (project.shared / "codes").write_text("".join(f"{code}\n" for code in codes))
    gate = f"cd {project.shared}; echo >> trace; exit $(sed -n $(wc -l < trace)p codes)"
    project.mission(judge={"gate": gate})

    done = project.run()

    assert done.paths("accepted") == names
    assert done.json["gate_runs"] == len(project.trace()) > 4


def test_a_gate_that_fails_only_beside_another_blames_only_the_bad_change(project):
    names = project.numbered(6)
    # A run fails if another holds the port. The first to search holds it until that has happened.
    # A pass holds it for most of its time, or two passes in turn could seem to be side by side.
    gate = f"""
        exec 9> {project.shared}/port
        flock -n 9 || {{ echo in use | tee -a {project.shared}/trace; exit 1; }}
        if grep -q new *.txt && test -e {project.shared}/failed; then
            until test -e {project.shared}/trace; do sleep 0.02; done
        fi
        grep -q old f04.txt || {{ touch {project.shared}/failed; exit 1; }}
        test ! -e {project.shared}/failed || sleep 1
    """
    queue_all(project, judge={"gate": gate, "parallel": 3})

    done = project.run(code=1)

    assert project.trace()
    assert done.paths("accepted") == [name for name in names if name != "f04.txt"]
    assert "in use" not in done.tasks["t4"]["reason"].splitlines()
