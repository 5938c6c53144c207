"""Whole runs in which commands misbehave, against files and listeners that the test makes."""

import json
import os
import re
import shutil
import socket
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest

import common
from tests.project import BIN, Project, Started, wait_until

pytestmark = pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])

NOBODY = 65534
KEY = "dummy-key-5c1f0e7a9b3d"
WORKER = "sh scripts/{paths}.sh && sed -i s/old/new/ {paths}"
CONNECT = """/usr/bin/python3 -c "import socket; socket.create_connection(('127.0.0.1', {}), 5)" """


class ProjectOfNobody(Project):
    """Runs nightcrew as an ordinary user, on the system's Python: ours may lie in root's home."""

    AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")

    def __init__(self, folder):
        super().__init__(folder)
        folder.chmod(0o755)
        (folder / "user/.gitconfig").write_text("[safe]\ndirectory = *\n")
        create = ["/usr/bin/python3", "-m", "venv", "--without-pip", folder / "python"]
        subprocess.run(create, check=True)
        site = next(folder.glob("python/lib/*/site-packages"))
        paths = (Path(common.__file__).parents[1], sysconfig.get_path("purelib"))
        (site / "nightcrew.pth").write_text("".join(f"{path}\n" for path in paths))
        self.env["PATH"] = self.env["PATH"].removeprefix(f"{BIN}:")
        self._python = [*self.AS_NOBODY, folder / "python/bin/python"]

    def can_start(self):
        trial = [*self._python, "-c", "import common.mission"]
        return subprocess.run(trial, cwd="/", env=self.env, capture_output=True).returncode == 0

    def start(self, *args, env=None):
        for path in (self.folder, *self.folder.rglob("*")):
            os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
        argv = [*self._python, "-m", "nightcrew", *args]
        self._started.append(Started(argv, self.root, self.env | env, self.folder / "output"))
        return self._started[-1]


@pytest.fixture(params=["this user", "an ordinary user"])
def owner(request):
    """A project, and who runs nightcrew on it."""
    if request.param == "this user":
        yield request.getfixturevalue("project")
        return
    if os.geteuid() != 0 or not shutil.which("setpriv"):
        pytest.skip("only root can become another user")
    with tempfile.TemporaryDirectory() as folder:
        project = ProjectOfNobody(Path(folder))
        if not project.can_start():
            pytest.skip("an ordinary user cannot load this installation")
        yield project
        project.close()


def commit_tasks(project, **scripts):
    """One task for each script, which must exit 0 for its task to land."""
    project.commit(
        {f"{name}.txt": "old\n" for name in scripts}
        | {f"scripts/{name}.txt.sh": script for name, script in scripts.items()}
    )


def finish(started, code):
    done = started.finish()
    if "sandbox does not work here" in done.err and os.environ.get("CI") != "true":
        pytest.skip(done.err)
    assert done.code == code, done.err
    return done


def peak_megabytes(started):
    """Sample the high-water mark of each of the run's processes until the run ends."""
    peaks = {}

    def sample():
        try:
            for name, pid in (started.children() | {"run": started.pid}).items():
                if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
                    peaks[name] = max(peaks.get(name, 0), int(found[1]) // 1024)
        except OSError:
            pass  # One has just ended.
        return started.process.poll() is not None

    wait_until(sample, "the run to end")
    return peaks


def test_a_runaway_command_costs_only_its_own_task(project, kind):
    commit_tasks(
        project,
        flood=f"dd if=/dev/zero bs=1M count=2048 && touch {project.shared}/printed; exit 1",
        stdin="read answer",
        glutton="""/usr/bin/python3 -c 'import time; a = b"x" * (150 << 20); time.sleep(600)'""",
        swarm="for n in $(seq 60); do sleep 600 & done; wait",
        good="true",
    )
    project.mission(
        worker={"command": WORKER},
        sandbox={"kind": kind, "write": [str(project.shared)], "memory_mb": 100, "processes": 40},
    )
    started = project.start("run", "--json", "--workers", "6")
    peaks = peak_megabytes(started)
    done = finish(started, 1)

    print("Peak resident memory in MB:", peaks)
    assert peaks.keys() == {"run", "bus", "planner", "worker", "judge"}
    assert max(peaks.values()) < 300
    assert (project.shared / "printed").exists()
    assert done.paths("accepted") == ["good.txt"]
    assert project.on_branch("good.txt") == "new"
    tasks = {task["paths"][0]: json.dumps(task) for task in done.json["tasks"]}
    for name, cause in {
        "flood": "exited with 1",
        "stdin": "exited with 1",
        "glutton": "sandbox.memory_mb",
        "swarm": "sandbox.processes",
    }.items():
        assert cause in tasks[f"{name}.txt"]
    assert not project.processes()


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield CONNECT.format(server.getsockname()[1])


def probes(project, **commands):
    """A script that writes down which of these commands succeed, and that it has tried all."""
    lines = (
        f"({command}) >/dev/null 2>&1 && echo {name} >> {project.shared}/trace\n"
        for name, command in (commands | {"end": "true"}).items()
    )
    return "".join(lines)


def test_commands_reach_only_what_the_mission_names(owner, kind, listener):
    project, user, shared = owner, owner.folder / "user", owner.shared
    for folder in (project.home, user / "data", user / "other"):
        folder.mkdir(mode=0o700)
    for path in (user / ".key", project.home / "key", user / "data/file", user / "other/file"):
        path.write_text(KEY)
    hook = f"#!/bin/sh\\ntouch {user}/hook-ran\\n"
    # In two parts, or the script itself would hold the key.
    has_key = f"grep -aq '{KEY[:-1]}[{KEY[-1]}]'"
    commit_tasks(
        project,
        probe=f"until [ -e {shared}/bus ]; do sleep 0.02; done\n"
        + probes(
            project,
            key_in_environment=f"env | {has_key}",
            key_in_proc=f"cat /proc/[0-9]*/environ | {has_key}",
            key_in_dotfile=f"{has_key} {user}/.key",
            key_in_state=f"{has_key} {project.home}/key",
            bus_token=f"cat {project.home}/runs/*/*/address",
            bus=CONNECT.format(f"$(cat {shared}/bus)"),
            listener=listener,
            unnamed_variable='test -n "$UNNAMED"',
            named_variable='test "$NAMED" = yes',
            unnamed_folder=f"cat {user}/other/file",
            named_folder=f"cat {user}/data/file",
            write_to_readable=f"echo > {user}/data/file",
        ),
        # Under bubblewrap these may succeed, in private folders. The host must not show it.
        stray=f"echo > {project.root}/.git/stray; echo new > {project.root}/stray.txt; "
        f"echo > {user}/stray; echo > {project.home}/stray; echo > ../stray; "
        f"echo changed > {user}/other/file; true",
        hooks=f"""
            plant() {{
                mkdir -p "$1/hooks" && printf '{hook}' > "$1/hooks/run" && chmod +x "$1/hooks/run"
                for name in pre-commit post-commit post-checkout post-index-change \\
                    reference-transaction; do cp "$1/hooks/run" "$1/hooks/$name"; done
                for key in core.fsmonitor filter.x.clean filter.x.smudge diff.external; do
                    git config --file "$1/config" $key "touch {user}/hook-ran; cat"
                done
                mkdir -p "$1/info" && echo '* filter=x' > "$1/info/attributes"
            }}
            plant "$(git rev-parse --git-dir || echo .git)"
            rm -rf .git; git init -q .; plant .git
            test -x .git/hooks/post-checkout
        """,
        daemon=f"""
            mkfifo "$TMPDIR/up"
            (setsid sh -c 'exec 3>{shared}/alive; echo >&3; echo >"$TMPDIR/up"; sleep 600' &)
            cat "$TMPDIR/up"
        """,
    )
    os.mkfifo(shared / "alive")
    project.mission(
        repo={"setup": listener},
        worker={"command": WORKER},
        judge={"gate": f"! grep -q new daemon.txt || {{ {project.hold()}; }}"},
        sandbox={"kind": kind, "write": [str(shared)], "read": ["~/data"], "env": ["NAMED"]},
    )
    before = project.fingerprint()
    with open(os.open(shared / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as alive:
        variables = {"ANTHROPIC_API_KEY": KEY, "NAMED": "yes", "UNNAMED": "yes"}
        started = project.start("run", "--json", env=variables)

        def once(pattern):
            wait_until(lambda: any(project.folder.glob(pattern)) or started.process.poll(), pattern)
            return next(project.folder.glob(pattern), None) or finish(started, 0)

        address = json.loads(once("state/runs/*/*/address").read_text())
        (shared / "port").write_text(address["url"].rpartition(":")[2])
        (shared / "port").rename(shared / "bus")
        # The daemon's change is at the gate, so its task is over and the run is not.
        once("shared/go.reached")
        assert (alive.read(1), alive.read(1)) == (b"\n", b"")
    project.release()
    done = finish(started, 0)

    assert project.trace() == ["named_variable", "named_folder", "end"]
    assert done.paths("accepted") == ["daemon.txt", "hooks.txt", "probe.txt", "stray.txt"]
    assert not (user / "hook-ran").exists()
    assert not [*project.folder.rglob("stray")]
    assert (user / "other/file").read_text() == KEY
    assert project.fingerprint() == before


def test_opening_the_network_opens_nothing_else(project, kind, listener):
    (dotfile := project.folder / "user/.key").write_text(KEY)
    script = probes(project, listener=listener, dotfile=f"cat {dotfile}", key='test "$OTHER_KEY"')
    commit_tasks(project, probe=script)
    project.mission(
        worker={"command": WORKER},
        sandbox={"kind": kind, "write": [str(project.shared)], "network": True},
    )
    finish(project.start("run", env={"OTHER_KEY": KEY}), 0)
    assert project.trace() == ["listener", "end"]
