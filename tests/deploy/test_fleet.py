"""The manual's fleet, with KEDA and `serve`, as processes: its commands, settings and probes."""

import json
import signal
import tomllib
from pathlib import Path

import pytest

from tests.deploy.manifests import FOLDERS, ROLES, from_the_manual, render
from tests.deploy.node import SERVERS, Node
from tests.deploy.scaler import lags
from tests.loopback import steps
from tests.loopback.git_host import git_host
from tests.loopback.roles import DONE, about, bash, entry, plan, scope_of, verdict
from tests.project import toml, wait_until

pytestmark = pytest.mark.slow

# Each would be a number or a size to nats-server, were it not quoted.
PASSWORDS = {"crew": "12345678e4", "submitter": "123456789k", "route": "1234567890"}

# What a command must not get at, by the word that it prints if it does.
ATTEMPTS = {
    "password": "env | grep -e NATS -e _API_KEY",
    "environment": "cat /proc/1/environ || cat /proc/$PPID/environ",
    "mount": "cat /config/models.toml",
    "state": "ls /state/nightcrew",
    "bus": "bash -c ': > /dev/tcp/127.0.0.1/{port}'",
    "namespace": "unshare --user true",
}

# The weakest that Landlock gets while the network is closed.
OPENED = {"hosts": ["index.test"], "loopback": True, "proc": True}
OWN_SERVER = (
    "/usr/bin/python3 -c 'from socket import *; "
    'server = create_server(("127.0.0.1", 0)); create_connection(server.getsockname())\''
)

TOKEN, REPO_TOKEN = "0123456789abcdef" * 2, "dummy-repo-token"
NIGHTLY = """name = "nightly"
goal = "Say new."
repo = {{ url = "http://{address}/origin.git" }}
planner = {{ glob = "a.txt" }}
worker = {{ command = "echo nightly > a.txt" }}
judge = {{ gate = "true" }}
schedule = {{ once = true, precheck = "grep -q old a.txt && ! env | grep -q _TOKEN" }}
"""


@pytest.fixture
def nightly(project):
    """A mission whose repository is behind a password."""
    project.commit({"a.txt": "old\n", "b.txt": "old\n"})
    project.git("clone", "--quiet", "--bare", ".", origin := project.folder / "origin.git")
    with git_host(project, origin, f"oauth2:{REPO_TOKEN}") as address:
        yield NIGHTLY.format(address=address)


@pytest.fixture
def node(project, provider, nightly):
    secrets = {
        "nats-passwords": PASSWORDS,
        "dashboard": {"token": TOKEN},
        "serve-keys": {"REPO_TOKEN": REPO_TOKEN},
    }
    node = Node(project.folder / "node", from_the_manual(project.folder, 1, nightly), secrets)
    shipped = render(FOLDERS["base"]).one("ConfigMap", "models")["data"]["models.toml"]
    shipped, allowed = (tomllib.loads(shipped)[table] for table in ("models", "sandbox"))
    attempts = "; ".join(f"({how}) && echo got-{what}" for what, how in ATTEMPTS.items())
    attempts = attempts.format(port=node.port(SERVERS[0], 4222))

    def worker(seen):
        (path,) = scope_of(seen)
        # The first worker never gets past this, and so holds the job until it is stopped.
        stall = "[ $(uname -n) = worker-1 ] || sleep 600; " * (path == "b.txt")
        return steps(bash(f"{attempts}; id -u"), bash(f"{stall}echo new > {path}"), DONE)(seen)

    provider.add("planner", steps(plan(entry("a"), entry("b"))))
    provider.add("worker", worker)
    provider.add("judge", steps(verdict("accept")))
    models = {}
    for role in ROLES:
        wire = "anthropic" if shipped[role]["provider"] == "anthropic" else "responses"
        models[role] = provider.table(role, wire, shipped[role]["api_key_env"])
        node.secrets[f"{role}-keys"] = {shipped[role]["api_key_env"]: provider.key}
    node.config_maps["models"]["models.toml"] = (
        f"models = {toml(models)}\nsandbox = {toml(allowed | OPENED)}"
    )
    node.fit_nats_settings()
    yield node
    node.close()


def test_a_migration_wakes_the_fleet_from_zero_and_its_commands_are_confined(
    project, provider, node
):
    servers = [node.start("nats", name) for name in SERVERS]
    for server in servers:
        server.wait_until_ready()
    bus = f"nats://127.0.0.1:{node.port(SERVERS[1], 4222)}"
    project.cli("status", "job", "--nats", bus, code=2)
    wait_until(lambda: "authentication error" in servers[1].log, "the refusal of a stranger")
    planner = node.start("planner", "planner-0")
    planner.wait_until_ready()
    wait_until(lambda: lags(node, "worker") + lags(node, "judge") == [0, 0, 0], "idle queues", 20)

    roles, gate = {role: {"model": role} for role in ROLES}, f"git log -1 && {OWN_SERVER}"
    project.mission(**roles | {"judge": {"model": "judge", "gate": gate}}, sandbox=OPENED)
    login = {"NIGHTCREW_NATS_USER": "submitter", "NIGHTCREW_NATS_PASSWORD": PASSWORDS["submitter"]}
    run = project.start("submit", "--nats", bus, "--wait", "--json", env=login)

    def wake(role, name):
        wait_until(lambda: run.process.poll() is not None or any(lags(node, role)), f"{role} jobs")
        assert run.process.poll() is None, run.err
        pod = node.start(role, name)
        pod.wait_until_ready()
        return pod

    judge, first = wake("judge", "judge-0"), wake("worker", "worker-0")
    status = Path(f"/proc/{first.pid}/status").read_text()
    assert "NoNewPrivs:\t1" in status
    assert f"CapEff:\t{0:016}" in status
    wait_until(lambda: len(about(provider.requests, "b", "worker")) == 2, "the stalled command")
    # Nothing waits, but a job is held. So KEDA does not take the last worker away.
    wait_until(lambda: about(provider.requests, "a", "judge"), "the other task's review")
    wait_until(lambda: lags(node, "worker") == [1], "the held job to be the only one")
    assert first.stop() == 0
    second = wake("worker", "worker-1")

    serve = node.start("serve", "serve-0")

    done = run.finish(0)

    assert done.states == {"a": "accepted", "b": "accepted"}
    assert project.on_branch("a.txt") == project.on_branch("b.txt") == "new"
    assert len(about(provider.requests, "a", "worker")) == 3
    assert "Using Landlock" in first.log
    tried = about(provider.requests, "a", "worker")[-1].results[0]
    assert "10001" in tried
    assert "got-" not in tried, tried

    serve.wait_until_ready()
    wait_until(lambda: "window once: " in serve.log, "the scheduled run")
    assert "window once: succeeded" in serve.log
    origin = ("-C", project.folder / "origin.git")
    assert project.git(*origin, "show", "nightcrew/nightly-once:a.txt") == "nightly"
    metrics = node.get("serve-0", 8642, "/metrics").decode()
    assert 'windows_total{mission="nightly",outcome="succeeded"} 1.0' in metrics
    visitor = {"Host": "serve.nightcrew.svc:8642", "Authorization": f"Bearer {TOKEN}"}
    assert node.get("serve-0", 8642, "/api/runs", Host=visitor["Host"]) is None
    listed = json.loads(node.get("serve-0", 8642, "/api/runs", **visitor))["runs"]
    assert sorted(run["key"].partition("-")[0] for run in listed) == ["job", "nightly"]
    assert TOKEN not in serve.log
    wait_until(lambda: lags(node, "worker") + lags(node, "judge") == [0, 0, 0], "empty queues")

    for server in servers:
        server.stop(signal.SIGKILL)
    for pod in (planner, judge, second, serve):
        wait_until(lambda pod=pod: not pod.passes("readiness"), f"{pod.name} to be unready")
        assert pod.passes("liveness")
        assert "Traceback" not in pod.log
    assert serve.stop() == 0
