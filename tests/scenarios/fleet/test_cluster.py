import asyncio
from functools import partial

import pytest

from common.bus import queues
from common.bus.connection import JOBS, LOG, connect
from tests.cluster import Cluster
from tests.project import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        yield cluster


def copies(details):
    return 1 + len(details["cluster"].get("replicas", ()))


def test_a_migration_survives_the_stream_leader_and_half_its_workers(project, cluster, hire):
    names = project.numbered(16)
    # The last tasks wait, so that every worker holds some when the blow falls.
    edit = f"case {{paths}} in f0*) ;; *) echo >> {project.shared}/held; {project.hold()};; esac"
    keys = {
        "worker": {"command": f"{edit}; echo {{paths}} >> {{paths}}; sed -i s/old/new/ {{paths}}"},
        "planner": {"glob": "*.txt", "check": "grep -q new {paths}"},
    }
    project.mission(**keys)
    cluster.start("n1")
    crew = hire(cluster.url, "planner judge", ready=False)
    crew[0].wait_for("waiting for the cluster")
    cluster.start("n2", "n3")
    workers = hire(cluster.url, "worker " * 4, "--slots", 2)
    run = project.start("submit", "--nats", cluster.url, "--wait", "--json")
    wait_until(lambda: len(project.trace("held")) >= 7, "the workers to be busy")
    streams = cluster.streams()
    assert [copies(details) for details in streams.values()] == [3] * 5
    assert {c["config"]["num_replicas"] for c in streams[JOBS]["consumer_detail"]} <= {0, 3}

    leader = cluster.leader(LOG)
    for worker in workers[:2]:
        worker.process.kill()
    project.release()
    cluster.kill(leader)
    done = run.finish(0)

    assert done.paths("accepted") == names
    assert sorted(project.landed()) == sorted(done.tasks)
    for survivor in (*crew, *workers[2:]):
        survivor.process.terminate()
        survivor.finish(0)
    project.mission(name="alone", **keys)
    project.run()
    trees = project.git("rev-parse", "nightcrew/job^{tree}", "nightcrew/alone^{tree}").split()
    assert trees[0] == trees[1]


async def test_streams_and_queues_with_too_few_replicas_are_raised(cluster, monkeypatch):
    cluster.start()
    monkeypatch.setenv("NIGHTCREW_NATS_REPLICAS", "1")
    async with connect(cluster.url) as bus:
        await queues.Inbox.open(bus, "work")
    assert {copies(details) for details in cluster.streams().values()} == {1}

    monkeypatch.delenv("NIGHTCREW_NATS_REPLICAS")
    async with connect(cluster.url) as bus:
        wait_until(lambda: [copies(d) for d in cluster.streams().values()] == [3] * 5, "replicas")
        # During an election the server lists every member as a replica, the last leader too.
        look = partial(bus.js.consumer_info, JOBS, "work")
        while not ((queue := await bus.insist(look)).cluster.leader and queue.cluster.replicas):
            await asyncio.sleep(0.05)
        assert len(queue.cluster.replicas) == 2
