"""Each recipe with its real program. `scripts/test-agents` installs these, and runs this file."""

import os
import shutil
import socket
import tomllib
from pathlib import Path

import pytest

from tests.loopback import call, say, steps
from tests.loopback.roles import DONE, bash
from tests.project import KEY_VARIABLE
from tests.runners import require

AGENTS = os.environ.get("NIGHTCREW_TEST_AGENTS")
EXAMPLE = Path(__file__).parents[2] / "examples/outside-agents"
NEW = 'import sys\nprint("Hello,", sys.argv[1])\n'
EDIT = f"cat > greet.py <<'END'\n{NEW}END"
BLOCK = f'greet.py\n```\n<<<<<<< SEARCH\nprint("Hello")\n=======\n{NEW}>>>>>>> REPLACE\n```\n'
SCRIPTS = {
    "claude": steps(call("Bash", command=EDIT), DONE),
    "codex": steps(call("exec_command", cmd=EDIT), DONE),
    "aider": steps(say(BLOCK)),
    "mini": steps(bash(EDIT), bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")),
}

pytestmark = pytest.mark.skipif(not AGENTS, reason="run scripts/test-agents")


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
@pytest.mark.parametrize("name", SCRIPTS)
def test_the_real_program_lands_a_change_through_the_gateway(project, provider, name, kind):
    assert [interface for _, interface in socket.if_nameindex()] == ["lo"]
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    project.commit()
    project.env["PATH"] = f"{Path(AGENTS, name, 'bin').resolve()}:{project.env['PATH']}"
    if name == "codex":
        require(project, "node")
    example = worker = tomllib.loads((EXAMPLE / "nightcrew.toml").read_text())
    if name != "mini":
        project.cli("init", "--agent", name, "written.toml")
        worker = tomllib.loads((project.root / "written.toml").read_text())
    worker = worker["worker"] | {"attempts": 1}
    vendor, _, model = worker["via"].partition(":")
    provider.add(model, SCRIPTS[name])
    table = provider.table(model, "anthropic" if vendor == "anthropic" else "responses")
    project.env[KEY_VARIABLE] = provider.key
    keys = {"worker": worker, "sandbox": {"kind": kind}, "models": {worker["via"]: table}}
    project.mission(**example | keys)

    done = project.run(code=None)

    assert done.code == 0, (provider.refusals, project.cli("show", "t1").out)
    assert project.files_on_branch() == ["greet.py"]
    assert project.on_branch("greet.py") == NEW.strip()
    assert "Make greet.py greet" in provider.requests[0].text
    assert not provider.refusals
    assert done.json["usage"]["usd"] == pytest.approx(provider.usd)
