"""The Kubernetes guide, followed with the rendered manifests' processes under Landlock.

It downloads requests 2.32.3 and its dependencies with pip, and takes some minutes:

    NIGHTCREW_TEST_DAY_ONE=1 pytest -s tests/optional/test_day_one.py
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
import tomllib

import pytest

from tests.deploy.manifests import PAGE, from_the_manual
from tests.deploy.node import SERVERS, Node
from tests.loopback.package_index import package_index
from tests.project import toml, wait_until

pytestmark = [
    pytest.mark.skipif(not os.environ.get("NIGHTCREW_TEST_DAY_ONE"), reason="takes minutes"),
    pytest.mark.timeout(1800),
]

PASSWORDS = {"crew": "dummy1crew", "submitter": "dummy2submitter", "route": "dummy3route"}
LOGIN = {"NIGHTCREW_NATS_USER": "submitter", "NIGHTCREW_NATS_PASSWORD": PASSWORDS["submitter"]}
INDEX_PASSWORD = "dummy-index-password"
CREW = ("planner-0", "worker-0", "judge-0")


@pytest.fixture
def node(project):
    manifests = from_the_manual(project.folder, 0)
    node = Node(project.folder / "node", manifests, {"nats-passwords": PASSWORDS})
    node.fit_nats_settings()
    yield node
    node.close()


@pytest.fixture
def wheels(project):
    """Commits requests, and returns a folder with all that its set-up installs."""
    folder, download = project.folder / "wheels", [sys.executable, "-m", "pip", "download", "-q"]
    sdist = ["--no-deps", "--no-binary", "requests", "requests==2.32.3"]
    subprocess.run([*download, *sdist], cwd=project.folder, check=True)
    with tarfile.open(project.folder / "requests-2.32.3.tar.gz") as archive:
        archive.extractall(project.folder, filter="data")
    source = project.folder / "requests-2.32.3"
    shutil.copytree(source, project.root, dirs_exist_ok=True)
    project.commit({".gitignore": ".venv/\n*.egg-info/\n"})
    wanted = ["-d", folder, "-r", "requirements-dev.txt", "setuptools"]
    subprocess.run([*download, *wanted], cwd=source, check=True)
    return folder


def allow(node, pods, **sandbox):
    """Apply an edit of models.toml, as the kubelet would."""
    text = node.config_maps["models"]["models.toml"] = f"sandbox = {toml(sandbox)}"
    for pod in pods:
        (draft := node.folder / pod.name / "draft").write_text(text)
        draft.replace(node.folder / pod.name / "models/models.toml")


def test_requests_is_checked_and_migrated_with_one_set_up_for_each_host(project, node, wheels):
    text = re.search(r"```toml\n(name = \"requests.*?)```", PAGE.read_text(), re.DOTALL)[1]
    mission = tomllib.loads(text)
    with package_index(wheels, f"ci:{INDEX_PASSWORD}") as (index, sent):
        node.secrets["setup-keys"] = {"PIP_INDEX_URL": f"http://ci:{INDEX_PASSWORD}@{index}/simple"}
        node.start_ready(*SERVERS)
        pods = node.start_ready(*CREW)
        bus = ("--nats", f"nats://127.0.0.1:{node.port(SERVERS[0], 4222)}")

        def cli(*args, code, **keys):
            project.mission(**mission | keys)
            began, started = time.monotonic(), project.start(*args, *bus, env=LOGIN)
            started.process.wait(900)
            print(f"== {args[0]}, {time.monotonic() - began:.0f} s")
            print(started.out, started.err[-4000:])
            assert started.process.returncode == code
            assert INDEX_PASSWORD not in started.out + started.err
            return started

        assert "repo.setup_env names PIP_INDEX_URL, which the operator" in cli("check", code=2).err
        allow(node, pods, setup_env=["PIP_INDEX_URL"], loopback=True)
        open_index = {"setup": mission["repo"]["setup"]}
        assert "variable in repo.setup_env" in cli("check", code=2, repo=open_index).err
        assert "write `loopback = true`" in cli("check", code=2, sandbox=None).err
        assert "Each host runs it once" in cli("check", code=0).out

        sent.clear()
        done = cli("submit", "--wait", "--json", code=0).finish(0)

    assert len(done.paths("accepted")) == len(done.tasks) >= 6
    assert all("Using Landlock" in pod.log for pod in pods)
    # The planner reads a glob, so only the worker and the judge have worktrees.
    assert sum(name.startswith("pytest-8") for name in sent) == 2
    wait_until(lambda: not list(node.folder.glob("*/state/nightcrew/worktrees/*/*")), "the disk")
    stored = subprocess.run(["grep", "-rl", INDEX_PASSWORD, node.folder], capture_output=True)
    assert stored.stdout == b""


def test_a_backup_of_the_stopped_servers_brings_a_run_back_to_where_it_was(project, node):
    names = project.numbered(3)
    project.mission(sandbox=None)
    servers, pods = node.start_ready(*SERVERS), node.start_ready(*CREW)
    bus = ("--nats", f"nats://127.0.0.1:{node.port(SERVERS[0], 4222)}")
    pilot = project.cli("submit", *bus, "--wait", "--json", "--pilot", 1, code=None, env=LOGIN)
    (first,) = project.landed()
    commit = project.git("rev-parse", project.branch)
    assert pilot.states[first] == "accepted"

    for pod in (*pods, *servers):
        pod.stop()
    for name in SERVERS:
        backup = [
            "tar",
            "-czf",
            project.folder / f"{name}.tgz",
            "-C",
            node.folder / name / "data",
            ".",
        ]
        subprocess.run(backup, check=True)
    for name in (*SERVERS, *CREW):
        shutil.rmtree(node.folder / name)
    for name in SERVERS:
        (volume := node.folder / name / "data").mkdir(parents=True)
        subprocess.run(["tar", "-xzf", project.folder / f"{name}.tgz", "-C", volume], check=True)
    node.start_ready(*SERVERS)
    node.start_ready(*CREW)
    done = project.cli("submit", *bus, "--wait", "--json", env=LOGIN)

    assert done.paths("accepted") == names
    assert project.git("rev-parse", f"{project.branch}~2") == commit
