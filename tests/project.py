"""A repository, a home and the installed `nightcrew` command, as a user has them."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
KEY_VARIABLE = "TEST_KEY"


def wait_until(condition, what="the condition", timeout=90):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.03)
    return value


def _folders_of_programs():
    """Where these are, without the rest of this machine's PATH."""
    path = os.environ["PATH"] + ":/usr/sbin"
    found = (shutil.which(name, path=path) for name in ("git", "nats-server", "bwrap"))
    return [os.path.dirname(program) for program in found if program]


def toml(value):
    if isinstance(value, dict):
        pairs = (f"{toml(k)} = {toml(v)}" for k, v in value.items() if v is not None)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def tasks(self):
        return {task["id"]: task for task in self.json["tasks"]}

    @property
    def states(self):
        return {task["id"]: task["state"] for task in self.json["tasks"]}

    def paths(self, state):
        return sorted(p for t in self.json["tasks"] if t["state"] == state for p in t["paths"])


class Started:
    def __init__(self, argv, cwd, env, folder):
        self._out, self._err = (folder / f"{time.monotonic_ns()}.{kind}" for kind in ("out", "err"))
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        self.pid = self.process.pid

    @property
    def out(self):
        return self._out.read_text(errors="replace")

    @property
    def err(self):
        return self._err.read_text(errors="replace")

    def wait_for(self, text, times=1):
        def seen():
            alive = self.process.poll() is None
            assert alive or self.err.count(text) >= times, f"ended without {text!r}:\n{self.err}"
            return self.err.count(text) >= times

        wait_until(seen, repr(text))

    def finish(self, code=None):
        self.process.wait(timeout=170)
        done = Done(self.process.returncode, self.out, self.err)
        # What a gate or a check printed is quoted after a bar.
        assert not re.search(r"(?<!\| )Traceback \(most recent", done.err), done.err
        assert code in (None, done.code), f"exit code {done.code}:\n{done.err}"
        return done

    def children(self):
        """The role processes and the bus, by name."""
        found = {}
        for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
            words = _proc(pid, "cmdline").decode(errors="replace").split("\0")
            names = {"planner", "worker", "judge"}.intersection(words)
            for name in ["bus"] if words[0].endswith("nats-server") else names:
                found[name] = int(pid)
        return found

    @contextmanager
    def frozen(self):
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    def kill(self, *names):
        """`kill -9` of these children, or of the command itself as "run"."""
        pids = self.children() | {"run": self.pid}
        for name in names:
            os.kill(pids[name], signal.SIGKILL)


def _proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


class Project:
    def __init__(self, folder, name="repo"):
        self.folder, self.root, self.home = folder, folder / name, folder / "state"
        # Commands in the sandbox can write here, to leave traces and to wait for a test's signal.
        self.shared = folder / "shared"
        for path in (self.root, self.shared, folder / "user", folder / "output"):
            path.mkdir(parents=True, exist_ok=True)
        self.env = {
            "PATH": ":".join(
                dict.fromkeys([str(BIN), "/usr/bin", "/bin", *_folders_of_programs()])
            ),
            "HOME": str(folder / "user"),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(Path(__file__).with_name("absent-packages")),
            "NIGHTCREW_HOME": str(self.home),
        }
        self.name, self._models, self._started = "job", {}, []
        self.git("init", "--quiet", "--initial-branch=main")

    # The repository.

    def git(self, *args, check=True):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(
            ["git", *identity, *args], cwd=self.root, env=self.env, capture_output=True
        )
        assert not check or done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout).removesuffix("\n")

    def write(self, files):
        for name, contents in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "--all", "--", ".", ":!nightcrew.toml")
        self.git("commit", "--quiet", "--allow-empty", "--message", "A commit")
        return self.git("rev-parse", "HEAD")

    def grow(self, count, branch="main"):
        """Add this many commits to the branch, each of which edits `count`."""
        start = self.git("rev-parse", branch)
        now = int(self.git("log", "-1", "--format=%ct", start))
        stream = "".join(
            f"commit refs/heads/{branch}\ncommitter T <t@x> {now} +0000\ndata 0\n"
            + f"from {start}\n" * (number == 0)
            + f"M 644 inline count\ndata <<END\n{branch} {start} {number}\nEND\n"
            for number in range(count)
        )
        command = ["git", "fast-import", "--quiet"]
        subprocess.run(command, cwd=self.root, env=self.env, input=stream.encode(), check=True)
        self.git("reset", "--quiet", "--hard")

    def numbered(self, count):
        """Commit f01.txt and so on, each saying "old"."""
        names = [f"f{number:02}.txt" for number in range(1, count + 1)]
        self.commit(dict.fromkeys(names, "old\n"))
        return names

    @property
    def branch(self):
        return f"nightcrew/{self.name}"

    def on_branch(self, path):
        """A file's text on the result branch, without its last newline."""
        return self.git("cat-file", "blob", f"{self.branch}:{path}")

    def files_on_branch(self):
        return self.git("ls-tree", "-r", "-z", "--name-only", self.branch).split("\0")[:-1]

    def landed(self):
        """The ids of the tasks on the result branch, oldest first."""
        trailers = "--format=%(trailers:key=Nightcrew-Task,valueonly,separator=)"
        return self.git("log", "--reverse", trailers, f"main..{self.branch}").split()

    def fingerprint(self):
        """Every byte of the checkout and of its git directory, but for objects and our branch."""
        ours = (".git/objects", ".git/refs/heads/nightcrew", ".git/logs/refs/heads/nightcrew")
        return {
            name: (
                path.lstat().st_mode,
                path.is_file() and hashlib.sha1(path.read_bytes()).digest(),
            )
            for path in self.root.rglob("*")
            if not (name := str(path.relative_to(self.root))).startswith(ours)
        }

    # The mission.

    def model(self, provider, name, script, wire="chat", *, table=None, **served):
        """Serve `script` as a model that missions written from now on can name."""
        provider.add(name, script, **served)
        self._models[name] = provider.table(name, wire, KEY_VARIABLE, **(table or {}))
        self.env[KEY_VARIABLE] = provider.key
        return name

    def mission(self, **keys):
        """Write nightcrew.toml. By default, turn "old" into "new" in each *.txt."""
        mission = {
            "name": self.name,
            "goal": "Say new instead of old.",
            "planner": {"glob": "*.txt"},
            "worker": {"command": "sed -i s/old/new/ {paths}"},
            "judge": {"gate": "true"},
            "sandbox": {"write": [str(self.shared)]},
            "models": self._models,
        } | keys
        self.name = mission["name"]
        lines = (f"{key} = {toml(value)}\n" for key, value in mission.items() if value is not None)
        self.write({"nightcrew.toml": "".join(lines)})

    def task_file(self, *tasks):
        """Write a task file outside the repository, and return the planner that reads it."""
        (self.folder / "tasks.json").write_text(json.dumps(tasks))
        return {"file": "../tasks.json"}

    def hold(self, name="go"):
        """A shell command that waits until the test calls `release`."""
        return f"touch {self.shared}/{name}.reached; " + (
            f"until [ -e {self.shared}/{name} ]; do sleep 0.02; done"
        )

    def reached(self, name="go"):
        wait_until((self.shared / f"{name}.reached").exists, f"a command to reach {name}")

    def release(self, name="go"):
        (self.shared / name).touch()

    def trace(self, name="trace"):
        path = self.shared / name
        return path.read_text().split("\n")[:-1] if path.exists() else []

    # The command.

    def start(self, *args, cwd=None, env=None):
        argv = [BIN / "nightcrew", *map(str, args)]
        started = Started(argv, cwd or self.root, self.env | (env or {}), self.folder / "output")
        return self.track(started)

    def track(self, started):
        """Have it ended with the project."""
        self._started.append(started)
        return started

    def cli(self, *args, code=0, **options):
        return self.start(*args, **options).finish(code)

    def run(self, *args, code=0, **options):
        return self.cli("run", "--json", *args, code=code, **options)

    def status(self):
        return self.cli("status", "--json")

    def wait_for_status(self, condition, *args):
        wait_until(lambda: condition(self.cli("status", "--json", *args).json), "a status")

    def processes(self):
        """Every process that is at work for this project."""
        mark = os.fsencode(self.folder)
        pids = (entry.name for entry in Path("/proc").iterdir() if entry.name.isdigit())
        return [
            int(pid)
            for pid in pids
            if int(pid) != os.getpid()
            and any(mark + b"/" in _proc(pid, name) for name in ("cmdline", "environ"))
        ]

    def worktrees(self):
        return list(self.home.glob("worktrees/*"))

    def close(self):
        for started in self._started:
            started.process.kill()
            started.process.wait()
        wait_until(lambda: not self.processes(), "every process to end", timeout=20)
        for log in (
            *self.home.glob("runs/*/*/logs/*.log"),
            *self.home.glob("campaigns/*/logs/*.log"),
        ):
            assert "Traceback" not in (text := log.read_text()), text
