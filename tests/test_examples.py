"""Each example, as it is but for the addresses of its models."""

import os
import shutil
from pathlib import Path

import pytest

from tests.loopback import call, steps
from tests.loopback.roles import DONE, bash, by_task, scope_of, verdict
from tests.project import KEY_VARIABLE, Project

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


def test_the_example_of_many_repositories_needs_no_key(project):
    shutil.copytree(EXAMPLES / "many-repositories", project.root, dirs_exist_ok=True)
    for name in ("billing", "search"):
        Project(project.folder, f"repo/{name}").commit()

    done = project.run(code=1).json

    assert [row["status"] for row in done["repositories"]] == ["succeeded", "incomplete"]
    assert done["findings"] == [{"rule": "T201", "before": 3, "after": 1}]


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


@pytest.mark.slow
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
