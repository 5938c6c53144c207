"""The Python API, the editor's schema, shell completion and --version."""

import subprocess
import tomllib
from importlib.metadata import version

import jsonschema
import pytest

from nightcrew import api
from tests.test_docs import ROOT, blocks


def test_a_program_starts_a_run_and_follows_its_events(project):
    project.numbered(2)
    wait = f"case {{paths}} in f02.txt) {project.hold()};; esac"
    project.mission(worker={"command": f"{wait}; sed -i s/old/new/ {{paths}}"})

    with api.start(project.root / "nightcrew.toml", env=project.env) as run:
        seen = []
        for event in run.events():
            seen.append(event)
            if (event.task, event.task_state) == ("t1", "accepted"):
                project.release()
        summary = run.wait()

    assert (seen[0].kind, seen[-1].kind) == ("RunStarted", "RunEnded")
    assert summary.status == "succeeded"
    assert summary.tasks[1].commit == summary.head == project.git("rev-parse", project.branch)
    with pytest.raises(api.NightcrewError, match="no such mission file"):
        api.start(project.root / "none.toml", env=project.env).wait()


def test_the_schema_takes_every_mission_of_the_docs_and_finds_mistakes(project):
    schema = project.cli("schema").json
    jsonschema.Draft7Validator.check_schema(schema)
    files = (path.read_text() for path in ROOT.glob("examples/**/*.toml"))
    missions = [tomllib.loads(text) for text in (*blocks("README.md", "toml"), *files)]
    for mission in (mission for mission in missions if "goal" in mission):
        jsonschema.validate(mission, schema)

    for mistake in ({"goals": "x"}, {"budget": {"usd": "20"}}, {"sandbox": {"kind": "docker"}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(missions[0] | mistake, schema)


def test_bash_completes_commands_and_options_and_the_version_is_told(project):
    script = (
        'eval "$(nightcrew completion bash)"; try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
        'COMPREPLY=(); _nightcrew_completion nightcrew; echo "${COMPREPLY[@]}"; }; '
        "try nightcrew rej; try nightcrew run --wor"
    )
    said = subprocess.run(["bash", "-c", script], env=project.env, capture_output=True, text=True)
    assert said.stdout == "rejudge\n--workers\n"
    assert project.cli("--version").out == f"nightcrew, version {version('nightcrew')}\n"
