import msgspec
import pytest

from common.base.errors import NightcrewError
from common.bus.connection import connect
from common.domain.mission.mission import Mission
from common.domain.mission.run_spec import RunSpec, Source
from common.domain.protocol.jobs import GateJob, Ticket
from common.runtime.jobs.policy import Forbidden, OperatorSettings, Policy
from nightcrew.project.inputs import models_file
from tests.loopback.roles import DONE, bash, renew

FREE = {"provider": "openai", "name": "m", "base_url": "http://127.0.0.1:1/v1"}
TERMS = {
    "models": {"free": FREE | {"api_key_env": "ODD"}},
    "sandbox": {"read": ["/data"], "write": ["/cache"], "env": ["DB"], "setup": False}
    | {"hosts": ["*.shop.test", "127.0.0.5:80"]},
}


def admit(**keys):
    mission = {"name": "n", "goal": "g", "planner": {"glob": "*"}, "judge": {"gate": "true"}}
    mission = msgspec.convert(mission | {"worker": [{"command": "true"}]} | keys, Mission)
    policy = Policy(lambda: msgspec.convert(TERMS, OperatorSettings), "landlock")
    return policy.admit(RunSpec(mission, Source("0", checkout="/run", carry=("secrets",))))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"models": {"mine": FREE}}, "its own base_url"),
        ({"models": {"free": {"provider": "openai", "name": "dear"}}}, "its own model"),
        ({"worker": [{"model": "anthropic:dear"}]}, "has not defined"),
        ({"worker": [{"command": "agent", "via": "anthropic:dear"}]}, "worker.via"),
        ({"worker": [{"model": "free", "fallback": "openai:dear"}]}, "worker.fallback"),
        ({"worker": [{"model": "free"}], "budget": {"usd": 1}}, "no known price"),
        ({"sandbox": {"kind": "none"}}, "at least landlock"),
        ({"sandbox": {"network": True}}, "sandbox.network"),
        ({"sandbox": {"read": ["/data/../run"]}}, "sandbox.read"),
        ({"sandbox": {"read": ["/database"]}}, "sandbox.read"),
        ({"sandbox": {"write": ["/data"]}}, "sandbox.write"),
        ({"sandbox": {"hosts": ["a.shop.test", "*.test"]}}, r"sandbox.hosts names \*.test,"),
        ({"sandbox": {"hosts": ["127.0.0.5"]}}, "sandbox.hosts"),
        ({"sandbox": {"hosts": ["x/.shop.test"]}}, "sandbox.hosts"),
        ({"sandbox": {"loopback": True}}, "sandbox.loopback"),
        ({"sandbox": {"proc": True}}, "sandbox.proc"),
        ({"sandbox": {"env": ["ODD"]}}, "sandbox.env"),
        ({"repo": {"setup": "true"}}, "repo.setup"),
        ({"repo": {"setup_env": ["DB"]}}, "repo.setup_env names DB"),
        ({"judge": {"gate": "true", "junit": "../report.xml"}}, "judge.junit"),
    ],
)
def test_what_the_operator_did_not_allow_is_refused(keys, said):
    with pytest.raises(Forbidden, match=said):
        admit(**keys)


def test_a_set_up_that_hosts_bind_needs_only_those_hosts_allowed():
    hosts = ("*.eu.shop.test", "A.shop.test:443", "127.0.0.5:80")
    assert admit(sandbox={"hosts": hosts}, repo={"setup": "true"}).mission.sandbox.hosts == hosts


def test_an_admitted_run_spec_names_only_the_operators_paths_and_masks_their_keys():
    run_spec = admit(sandbox={"read": ["/data/set"], "write": ["/cache/link"], "env": ["DB"]})

    box = run_spec.mission.sandbox
    assert (box.read, box.write, box.env) == (("/data",), ("/cache",), ("DB",))
    assert (run_spec.source.checkout, run_spec.source.carry) == (None, ())
    assert run_spec.mission.key_variables() == ("ODD",)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[model.a]", "line 1: .* Did you mean models"),
        ('[models.a]\nprovider = "openai"', "models.a.name is missing"),
        (
            '[models.a]\nprovider = "openai"\nname = "m"\nbase_url = "here"',
            "line 4: .* not an HTTP",
        ),
        ('[models.a]\nprovider = "openai"\nname = "m"\ntimeout = "soon"', "line 4: .* duration"),
        ('[sandbox]\nhosts = ["https://a.test"]', 'line 2: .* Write "a.test"'),
        ('[sandbox]\nread = ["data"]', "line 2: .* relative"),
        ('[sandbox]\nenv = ["NIGHTCREW_NATS_TOKEN"]', "own credentials"),
        ('[sandbox]\nsetup_env = ["NIGHTCREW_NATS_TOKEN"]', "line 2: .* own credential"),
        ('[sandbox]\nenv = ["A"]\nsetup_env = ["A"]', "line 3: .* every command"),
    ],
)
def test_a_fault_in_the_models_file_is_placed(tmp_path, text, said):
    (path := tmp_path / "models.toml").write_text(text)
    with pytest.raises(NightcrewError, match=said):
        models_file.load(path)


@pytest.mark.slow
def test_the_operator_decides_what_a_name_means_and_can_change_it(project, provider, url, hire):
    project.commit({"f01.txt": "old\n", ".gitignore": "extra/\n"})
    project.write({"extra/file": ""})
    provider.add("first", renew)
    provider.add("second", lambda seen: DONE if seen.step else bash("ls extra > f01.txt; echo a"))
    (file := project.folder / "models.toml").write_text(provider.toml("coder", "first", "chat"))
    hire(url, "planner judge", "--models", file)
    (worker,) = hire(url, "worker", "--models", file, env={"TEST_KEY": provider.key})

    def submit(name, *options, code=0, **keys):
        project.mission(name=name, **{"worker": {"model": "coder"}, "sandbox": None} | keys)
        return project.cli("submit", "--nats", url, *options, code=code)

    assert "operator's models: coder" in submit("typo", code=2, worker={"model": "codr"}).err
    assert "stops at $10" in submit("one", "--wait").err
    file.write_text("[models.coder")
    submit("two", "--wait")
    assert "last good version" in worker.err
    assert {seen.model for seen in provider.requests} == {"first"}

    file.write_text(provider.toml("coder", "second", "chat").replace("TEST_KEY", "UNSET_KEY"))
    submit("keyless", "--wait")
    assert "coder stays first" in worker.err

    file.write_text(provider.toml("coder", "second", "chat"))
    done = submit("three", "--wait", repo={"carry": ["extra"]})
    assert provider.requests[-1].model == "second"
    assert project.on_branch("f01.txt") == ""
    assert "coder is now second, and was first" in worker.err
    assert (
        "cannot call judge.model"
        in submit("four", code=2, judge={"gate": "true", "model": "coder"}).err
    )
    assert "carries nothing from your checkout" in done.err


def test_roles_refuse_what_was_submitted_while_nobody_was_there_to_ask(
    project, provider, url, hire
):
    project.numbered(1)
    project.mission(planner={"model": project.model(provider, "own", renew)}, sandbox=None)
    (file := project.folder / "models.toml").touch()
    run = project.start("submit", "--nats", url, "--wait", "--json")
    run.wait_for("Submitted")
    hire(url, "planner judge", "--models", file, ready=False)

    done = run.finish(2)

    assert done.json["status"] == "refused"
    assert "its own base_url, api_key_env, price" in done.json["reason"]
    assert not provider.requests


async def test_a_run_id_cannot_name_a_folder_outside_the_state_folder(project, url, hire):
    elsewhere = project.folder / "elsewhere"
    ticket = msgspec.json.encode(Ticket(str(elsewhere), 1, GateJob("j1", "0")))
    async with connect(url) as bus:
        await bus.publish("nightcrew.jobs.gate.r", ticket)

    hire(url, "judge")[0].wait_for("no run's id")

    assert not list(project.folder.glob("elsewhere*"))


def test_an_edit_that_slips_past_submit_stops_the_run_until_it_is_undone(project, url, hire):
    project.numbered(1)
    project.mission(sandbox=None)
    hire(url, "planner judge")
    first = project.start("submit", "--nats", url, "--wait")
    first.wait_for("planned 1 task")
    project.mission(sandbox={"kind": "none"})
    project.cli("submit", "--nats", url)

    hire(url, "worker", "--least-sandbox", "landlock")

    assert "requires at least landlock" in first.finish(3).err
    project.mission(sandbox=None)
    project.cli("submit", "--nats", url, "--wait")
