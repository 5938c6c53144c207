import pytest

pytestmark = pytest.mark.slow


def test_a_judge_that_joins_a_search_downloads_its_batch_as_one_pack(project, url, hire):
    names, failed = project.numbered(24), project.shared / "failed"
    gate = f"""
        test ! -e {failed} || {{ {project.hold("search")}; }}
        test $(grep -l new *.txt | wc -l) != 24 || touch {failed}
        grep -q old f07.txt
    """
    # No change is gated before the last has been judged.
    project.mission(
        judge={"gate": gate}, approval={"paths": ["*.txt"]}, budget={"human_wait": "1h"}
    )
    _, _, first = hire(url, "planner worker judge")
    run = project.start("submit", "--nats", url, "--wait", "--json")
    run.wait_for("waits for approval", times=24)
    project.cli("approve", "--nats", url, *(f"t{number}" for number in range(1, 25)))
    project.reached("search")
    first.process.terminate()
    first.finish(0)
    project.release("search")
    hire(url, "judge")

    assert run.finish(1).paths("accepted") == [name for name in names if name != "f07.txt"]
    assert list(project.folder.glob("host-4/caches/*/complete/batch-*"))
