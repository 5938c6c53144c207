"""Tasks whose changes have collided take turns."""

from tests.cluster import free_ports
from tests.project import wait_until
from tests.scrape import scrape


def test_16_tasks_that_append_to_one_file_are_each_done_at_most_twice(project):
    names = project.numbered(16)
    project.commit({"changes": "start\n"})
    trace = project.shared / "trace"
    # The first to be done again waits, so that the metrics can be read.
    again = f"grep -qx {{paths}} {trace} && {{ {project.hold()}; }}"
    command = f"{again}; echo {{paths}} >> {trace}; echo {{paths}} >> changes"
    project.mission(repo={"allow": ["changes"]}, worker={"command": command})

    (port,) = free_ports(1)
    run = project.start("run", "--json", "--metrics-port", port)
    project.reached()
    wait_until(lambda: scrape(port).get(("redos_total",)), "a redo to be counted")
    project.release()
    done = run.finish(0)

    assert sorted(project.on_branch("changes").split()) == [*names, "start"]
    assert 16 < len(project.trace()) == 16 + done.json["redos"] <= 32
    assert f"{done.json['redos']} redo" in done.err
