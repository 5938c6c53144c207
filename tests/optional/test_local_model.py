"""All three roles on a real model, served by llama.cpp on loopback.

    NIGHTCREW_TEST_LLAMA_SERVER=path/to/llama-server NIGHTCREW_TEST_GGUF=path/to/model.gguf \\
        pytest -s tests/optional/test_local_model.py

A small model does the work badly. The run must still end cleanly and tell the truth.
"""

import json
import os
import re
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from tests.project import wait_until

SERVER, GGUF = (os.environ.get(f"NIGHTCREW_TEST_{name}") for name in ("LLAMA_SERVER", "GGUF"))
WINDOW, TOKENS = 8192, 30_000
GATE = "python -c 'import greet; greet.greet()'"

pytestmark = [
    pytest.mark.skipif(not (SERVER and GGUF), reason="no llama-server and GGUF file are named"),
    pytest.mark.timeout(1800),
]


class Llama:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(self.url + path) as response:
            return response.read().decode()
        return None

    def count(self, name):
        return float(re.search(rf"^llamacpp:{name} (\S+)", self.get("/metrics"), re.MULTILINE)[1])


@pytest.fixture
def llama(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [SERVER, "-m", GGUF, "--host", "127.0.0.1", "--port", str(port), "-c", str(WINDOW)]
    argv += ["--threads", "1", "--parallel", "1", "--jinja", "--metrics", "--seed", "1"]
    with (
        (tmp_path / "llama.log").open("wb") as log,
        subprocess.Popen(argv, env={}, stdout=log, stderr=log) as process,
    ):
        try:
            llama = Llama(port)
            wait_until(lambda: llama.get("/health"), "llama-server")
            yield llama
        finally:
            process.kill()


MISSIONS = {
    "planner": {"planner": {"model": "local"}},
    # A planner that fails would leave the other roles untried, so here the tasks are given.
    "worker and judge": {
        "planner": {"glob": "*.py", "check": "! grep old {paths}"},
        "worker": [{"model": "local", "attempts": 1}, {"command": "sed -i s/old/new/ {paths}"}],
    },
}


@pytest.mark.parametrize("roles", MISSIONS)
def test_a_small_model_ends_cleanly_within_budget_on_a_green_branch(project, llama, roles):
    project.commit({"greet.py": 'def greet():\n    return "old"\n'})
    local = {"provider": "openai", "name": "local", "base_url": f"{llama.url}/v1"}
    keys = {
        "goal": 'Make greet() in greet.py return "new".',
        "done_when": "grep -q new greet.py",
        "worker": {"model": "local", "attempts": 1},
        "judge": {"gate": GATE, "model": "local"},
        "budget": {"tokens": TOKENS, "iterations": 2, "command_time": "10s"},
        "models": {"local": local | {"context": WINDOW, "max_output": 120}},
    }
    project.mission(**keys | MISSIONS[roles])

    run = project.start("run", "--json", "--workers", 1)
    run.process.wait()
    done = run.finish()

    print(done.err, json.dumps(done.json, indent=1))
    print(project.cli("show", "plan" if roles == "planner" else "t1").out)
    usage = done.json["usage"]
    assert done.code in (0, 1) or done.json["stopped_by"] == "budget"
    assert {row["role"] for row in usage["by_role"]} >= set(roles.split(" and "))
    assert usage["input_tokens"] + usage["output_tokens"] <= TOKENS
    assert usage["output_tokens"] == llama.count("tokens_predicted_total")
    cached = sum(row["cached_tokens"] for row in usage["by_role"])
    assert usage["input_tokens"] - cached == llama.count("prompt_tokens_total")
    project.git("checkout", "--quiet", "--detach", done.json["head"])
    subprocess.run(GATE, shell=True, cwd=project.root, env=project.env, check=True)
    assert (done.code == 0) <= ("new" in (project.root / "greet.py").read_text())
    assert len(project.git("rev-list", "main..HEAD").split()) == len(done.paths("accepted"))
