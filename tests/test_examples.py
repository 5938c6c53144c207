"""Each example, as it is but for the addresses of its models."""

import os
import shutil
from pathlib import Path

import pytest

from tests.loopback import call, steps
from tests.loopback.roles import DONE, bash, by_task, scope_of, verdict
from tests.project import KEY_VARIABLE

EXAMPLES = Path(__file__).parent.parent / "examples"
HAIKU, OPUS = "claude-haiku-4-5", "claude-opus-5"

TODO = """\
import os, pathlib, sys
file = pathlib.Path(os.environ["TODO_FILE"])
items = file.read_text().splitlines()
match sys.argv[1:]:
    case ["list"]:
        print(*(f"{n} {item}" for n, item in enumerate(items, 1)), sep="\\n")
    case ["add", item]:
        file.write_text("\\n".join([*items, item]))
"""
TICK_OFF = """\
    case ["done", number]:
        del items[int(number) - 1]
        file.write_text("\\n".join(items))
"""


def adopt(project, example, name, provider=None, **scripts):
    """A table named like a short form takes its place, so the mission itself stays as it is."""
    shutil.copytree(EXAMPLES / example, project.root, dirs_exist_ok=True)
    project.name = name
    with (project.root / "nightcrew.toml").open("a") as mission:
        for model, script in scripts.items():
            provider.add(model, script)
            mission.write("\n" + provider.toml(f'"anthropic:{model}"', model, "anthropic"))
            project.env[KEY_VARIABLE] = provider.key
    project.commit()


def test_the_findings_example_needs_no_key(project):
    adopt(project, "findings", "flat-branches")

    assert project.run().json["findings"] == [{"rule": "PLR5501", "before": 2, "after": 0}]


def test_the_codemod_does_its_part_and_the_model_the_rest(project, provider):
    fixes = {
        "shop/orders.py": "s/datetime.datetime.utcnow/lambda: datetime.datetime.now(datetime.UTC)/",
        "shop/sale.py": "s/utcnow()/now(datetime.UTC)/; s/31)/31, tzinfo=datetime.UTC)/",
    }

    def model(seen):
        (path,) = scope_of(seen)
        return DONE if seen.step else bash(f"sed -i '{fixes[path]}' {path}")

    adopt(project, "codemod-and-model", "aware-datetimes", provider, **{HAIKU: model})

    attempts = {task["title"]: task["attempts"] for task in project.run().tasks.values()}

    assert attempts == {"shop/orders.py": 2, "shop/receipts.py": 1, "shop/sale.py": 2}
    assert len(provider.requests) == 4


def test_the_javascript_migration_lands_all_but_the_file_that_it_breaks(project):
    if not (node := shutil.which("node")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("node is not installed")
    project.env["PATH"] += f":{Path(node).parent}"
    adopt(project, "javascript", "no-var")

    done = project.run(code=1)

    assert done.paths("accepted") == ["src/label.js", "src/total.js"]
    assert "fee is not defined" in done.tasks["t2"]["reason"]


def test_the_app_is_built_feature_by_feature(project, provider):
    texts = {"add": TODO, "done": TODO + TICK_OFF}
    worker = by_task(
        {k: steps(call("write", path="todo.py", text=v), DONE) for k, v in texts.items()}
    )
    adopt(
        project, "feature-list", "todo", provider, **{HAIKU: worker, OPUS: steps(verdict("accept"))}
    )

    done = project.run()

    assert project.landed() == ["add", "done"]
    assert done.tasks["done"]["verified"] == ["check", "review", "gate"]


@pytest.mark.skipif(
    "NIGHTCREW_TEST_MINI" not in os.environ,
    reason="set NIGHTCREW_TEST_MINI to the `mini` that the example installs (600 MB)",
)
def test_mini_swe_agent_does_a_task_as_an_outside_worker(project, provider):
    commands = [
        """printf 'import sys\\nprint("Hello,", sys.argv[1])\\n' > greet.py""",
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    ]
    adopt(project, "outside-agents", "fix-greeting")
    provider.add(HAIKU, steps(*map(bash, commands)))
    mission = project.root / "nightcrew.toml"
    routed = '"ANTHROPIC_API_KEY", "ANTHROPIC_API_BASE", "LITELLM_LOCAL_MODEL_COST_MAP"'
    mission.write_text(mission.read_text().replace('"ANTHROPIC_API_KEY"', routed))
    project.env |= {
        "PATH": f"{project.env['PATH']}:{Path(os.environ['NIGHTCREW_TEST_MINI']).parent}",
        "ANTHROPIC_API_KEY": provider.key,
        "ANTHROPIC_API_BASE": provider.base_url("anthropic"),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }

    project.run()

    assert "Make greet.py greet" in provider.requests[0].prompt
    assert "sys.argv[1]" in project.on_branch("greet.py")
