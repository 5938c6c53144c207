"""The workflow in examples/github-actions: linted, and its shell steps run night after night."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy.manifests import program
from tests.loopback.forge import TOKEN, Forge
from tests.loopback.git_host import git_host
from tests.project import Started, toml, wait_until

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parent.parent / "examples" / "github-actions"
WORKFLOW = EXAMPLE / "nightcrew.yml"
[JOB] = yaml.safe_load(WORKFLOW.read_text())["jobs"].values()
STEPS = {step.get("id") or step["uses"].partition("@")[0]: step for step in JOB["steps"][2:]}

# The project's own test. It shows what a command can see, and waits to be let go.
SPY = """\
import os, pathlib, subprocess, time

def test_it():
    shared = pathlib.Path({shared!r})
    config = subprocess.getoutput("git config --list")
    (shared / "seen").write_text(f"{{os.environ}} {{config}}")
    (shared / "go.reached").touch()
    while not (shared / "go").exists():
        time.sleep(0.02)
"""


def test_actionlint_accepts_the_workflow():
    command = [program("actionlint"), "-shellcheck", program("shellcheck"), WORKFLOW]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_steps_that_are_not_rehearsed_keep_the_state_and_no_credential():
    assert JOB["steps"][0]["with"] == {"fetch-depth": 0, "persist-credentials": False}
    restore, save = STEPS["restore"]["with"], STEPS["actions/cache/save"]
    assert save["with"] == {"path": restore["path"], "key": restore["key"]}
    assert save["if"].startswith("always()")
    assert restore["key"].startswith(restore["restore-keys"])
    assert all(part in restore["key"] for part in ("github.run_id", "github.run_attempt"))
    assert [step["id"] for step in JOB["steps"] if "secrets." in str(step)] == ["run"]


class Runner:
    """Each job has a new home and a new clone, at the paths of the last."""

    def __init__(self, project, forge, server):
        self._project, self._forge, self._server = project, forge, server
        self._home, self.cache = project.folder / "runner", project.folder / "cache"
        self._workspace, self.summary = self._home / "work" / "shop", self._home / "summary.md"
        self._cached = [
            path.removeprefix("~/") for path in STEPS["restore"]["with"]["path"].split()
        ]

    def start_job(self):
        project = self._project
        shutil.rmtree(self._home, ignore_errors=True)
        project.git("clone", "--quiet", "--no-local", self._forge.repository, self._workspace)
        origin = f"{self._server}/{self._forge.repository.name}"
        project.git("-C", self._workspace, "remote", "set-url", "origin", origin)
        self._step("git").finish(0)
        self._copy(self.cache, self._home)
        return self._step("run", GITHUB_TOKEN=TOKEN)

    def end_job(self, job, code):
        done = job.finish(code)
        shutil.rmtree(self.cache, ignore_errors=True)
        self._copy(self._home, self.cache)
        wait_until(lambda: not self._project.processes(), "the job's processes to end")
        return done

    def report(self):
        self._step("report").finish(0)
        return self.summary.read_text()

    def files_with(self, text):
        files = (path for path in self._home.rglob("*") if path.is_file())
        return [path for path in files if text.encode() in path.read_bytes()]

    def _copy(self, source, target):
        for path in self._cached:
            if (source / path).exists():
                shutil.copytree(source / path, target / path)

    def _step(self, name, **secrets):
        project = self._project
        env = {name: project.env[name] for name in ("LANG", "PYTHONPATH")} | {
            "PATH": f"{project.env['PATH']}:{program('jq').parent}",
            "HOME": str(self._home),
            "GITHUB_SERVER_URL": self._server,
            "GITHUB_STEP_SUMMARY": str(self.summary),
        }
        bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[name]["run"]]
        env |= JOB["env"] | secrets
        return project.track(Started(bash, self._workspace, env, project.folder / "output"))


def test_a_cancelled_night_is_resumed_and_the_next_run_waits_for_the_merge(project):
    project.write({"pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n"})
    project.commit({"a.py": "import os\n", "test_it.py": SPY.format(shared=str(project.shared))})
    with (
        Forge(project) as forge,
        git_host(project, forge.repository, f"x-access-token:{TOKEN}") as host,
    ):

        def push(files):
            commit = project.commit(files)
            project.git("push", "origin", "main")
            return commit

        keys = "".join(f"{key} = {toml(value)}\n" for key, value in forge.table().items())
        mission = (EXAMPLE / "nightcrew.toml").read_text() + keys
        shared = f"[sandbox]\nwrite = {toml([str(project.shared)])}\n"
        project.write({"nightcrew.toml": mission.replace("[sandbox]\n", shared)})
        project.git("add", "nightcrew.toml")
        base, runner = push({}), Runner(project, forge, f"http://{host}")

        job = runner.start_job()
        project.reached()
        job.process.send_signal(signal.SIGINT)
        runner.end_job(job, 130)
        project.release()

        push({"b.py": "import sys\n"})
        runner.end_job(runner.start_job(), 0)
        [first] = forge.pulls
        assert forge.git("rev-parse", f"{first.head}^") == base, "it is the first night's run"
        assert (first.base, first.labels) == ("main", ["nightcrew"])
        assert "tidy-imports: succeeded" in runner.report()
        assert TOKEN not in (project.shared / "seen").read_text()
        assert not runner.files_with(TOKEN)

        head = first.head
        runner.end_job(runner.start_job(), 0)
        assert (forge.pulls, forge.head(first.branch)) == ([first], head)

        first.state = "merged"
        push({"a.py": ""})
        runner.end_job(runner.start_job(), 0)

    [_, second] = forge.pulls
    assert forge.git("diff", "--name-only", "main", second.branch) == "b.py"
