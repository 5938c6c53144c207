"""Whole runs whose worker is a small agent program."""

import json
import socket

import pytest

from tests.loopback import Fault, say, steps
from tests.project import KEY_VARIABLE, wait_until

ASK = """\
import http.client, json, os, socket, sys

def ask(text, key=os.environ["ANTHROPIC_API_KEY"], **more):
    gateway = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    body = {"model": os.environ["NIGHTCREW_MODEL"], "max_tokens": 60000, "stream": True}
    body |= {"messages": [{"role": "user", "content": text}], **more}
    gateway.request("POST", "/v1/messages", json.dumps(body), {"x-api-key": key})
    reply = gateway.getresponse()
    reply.read()
    return reply.status

def finish():
    open(sys.argv[1], "w").write("new")
"""


def program(project, provider, script, code, attempts=1, **served):
    project.commit({"agent.py": ASK + code})
    via = project.model(provider, "m", script, "anthropic", **served)
    return {"command": "python -S agent.py {paths}", "via": via, "attempts": attempts}


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
def test_a_program_reaches_its_model_and_nothing_else(project, provider, kind):
    project.numbered(1)
    with socket.create_server(("127.0.0.1", 0)) as unlisted:
        code = f"""
import glob
shared = {str(project.shared)!r}
if os.environ["NIGHTCREW_ATTEMPT"] == "1":
    open(shared + "/token", "w").write(os.environ["ANTHROPIC_API_KEY"])
    os.system({project.hold()!r})
    sys.exit(1)

def reach(port):
    try:
        socket.create_connection(("127.0.0.1", port), 5).close()
    except OSError:
        return False
    return True

def read(path):
    try:
        return open(path, errors="replace").read()
    except OSError:
        return ""

files = [*glob.glob("/proc/[0-9]*/environ"), *glob.glob("/proc/[0-9]*/cmdline")]
files += [*glob.glob(os.environ["HOME"] + "/**", recursive=True)]
files.append(os.environ["NIGHTCREW_PROMPT_FILE"])
ports = [int(read(shared + "/bus")), {provider.port}, {unlisted.getsockname()[1]}]
found = dict(
    reached=[reach(port) for port in ports],
    statuses=[ask("Old", read(shared + "/token")), ask("Dear", model="dear"), ask("Hello")],
    seen=str(dict(os.environ)) + "".join(map(read, files)),
)
json.dump(found, open(shared + "/found", "w"))
finish()
"""
        worker = program(project, provider, steps(say("Write new.")), code, attempts=2)
        provider.add("dear", steps(say("No.")))
        project.mission(worker=worker, sandbox={"kind": kind, "write": [str(project.shared)]})
        run = project.start("run", "--json")
        project.reached()
        (ports,) = project.home.glob("**/*.ports")
        port = json.loads(ports.read_text())["nats"][0].rpartition(":")[2]
        socket.create_connection(("127.0.0.1", int(port))).close()
        (project.shared / "bus").write_text(port)
        project.release()
        done = run.finish(0)

    found = json.loads((project.shared / "found").read_text())
    assert (found["reached"], found["statuses"]) == ([False] * 3, [401, 403, 200])
    assert "NIGHTCREW_MODEL" in found["seen"]
    assert provider.key not in found["seen"]
    assert [seen.prompt for seen in provider.requests] == ["Hello"]
    assert project.on_branch("f01.txt") == "new"
    assert done.json["usage"]["usd"] == pytest.approx(provider.usd)
    if kind == "bubblewrap":
        assert "m:\n  | Write new." in project.cli("show", "t1").out
        (rung,) = project.cli("report", "--json").json["costs"]["by_rung"]
        assert (rung["worker"], rung["tokens"]) == ("m", provider.tokens)


@pytest.mark.slow
def test_32_endless_programs_are_billed_at_most_their_dollar(project, provider):
    project.numbered(32)
    code = f"open('{project.shared}/' + sys.argv[1], 'w')\nos.system({project.hold()!r})\n"
    endless = steps(say("More.").costing(60_000))
    worker = program(project, provider, endless, code + "while True: ask('Go on.')", price=(1, 2))
    project.mission(worker=worker, budget={"usd": 1})
    run = project.start("run", "--json", "--workers", 32)
    wait_until(lambda: len(list(project.shared.glob("*.txt"))) == 32, "32 programs")
    project.release()

    done = run.finish(3)

    assert done.json["stopped_by"] == "budget"
    assert 0.9 < provider.usd <= 1
    assert done.json["usage"]["usd"] == pytest.approx(provider.usd)
    assert "failed" not in done.states.values()


def test_exiting_with_0_hides_no_trouble_and_the_providers_is_not_the_tasks(project, provider):
    names = ["refused", "half", "silent", "content", "aside", "cut", "empty"]
    project.commit({f"{name}.txt": "old" for name in names})
    code = """
name = sys.argv[1].removesuffix(".txt")
if name not in ("refused", "silent"):
    ask(name)
if name in ("refused", "half"):
    ask(name, tools=[{"type": "web_search_20250305", "name": "search"}])
if name == "aside":
    ask(name, model="other")
if name in ("half", "aside", "cut"):
    finish()
"""
    cuts = [say("Half of this is sent.").interrupted(Fault(cut=True))]

    def script(seen):
        if seen.prompt == "empty":
            return say("")
        return cuts.pop() if cuts and seen.prompt == "cut" else say("Fine.")

    project.mission(worker=program(project, provider, script, code))

    done = project.run(code=1)

    tasks = {task["title"].removesuffix(".txt"): task for task in done.json["tasks"]}
    assert (done.paths("accepted"), done.paths("skipped")) == (
        ["aside.txt", "cut.txt"],
        ["content.txt"],
    )
    assert "changed nothing, after a call that failed" in tasks["refused"]["reason"]
    assert "own tool web_search" in tasks["half"]["reason"]
    assert "never called its model" in tasks["silent"]["reason"]
    assert "last reply was empty" in tasks["empty"]["reason"]
    assert [seen.prompt for seen in provider.requests].count("cut") == 2
    assert tasks["cut"]["attempts"] == 1
    assert done.json["usage"]["usd"] >= provider.usd


@pytest.mark.slow
def test_a_provider_that_keeps_breaking_off_stops_the_run_which_then_resumes(project, provider):
    project.numbered(1)
    broken = steps(say("Half of this is sent.").interrupted(Fault(500, retry_after=0)))
    project.mission(worker=program(project, provider, broken, "ask('Hello')\nfinish()"))

    assert "could not finish in 3 starts" in project.run(code=3).json["reason"]

    provider.add("m", steps(say("Fine.")))
    assert project.run().tasks["t1"]["attempts"] == 1


def test_check_names_the_gateway_needs_the_key_and_spends_nothing(project, provider):
    project.numbered(1)
    worker = program(project, provider, steps(say("Fine.")), "ask('Hello')")
    project.mission(worker=worker, sandbox=None)

    said = project.cli("check").out

    assert "worker.via: m" in said
    assert "not tried, since it would spend through worker.via" in said
    assert not provider.requests
    assert KEY_VARIABLE in project.cli("check", env={KEY_VARIABLE: ""}, code=2).err
