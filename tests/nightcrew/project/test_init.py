import pytest

from common.models import is_priced
from nightcrew.project.inputs import mission_file
from nightcrew.project.survey.recipes import RECIPES
from nightcrew.project.survey.starter import starter


@pytest.mark.slow
def test_init_writes_a_mission_that_checks_and_runs_and_overwrites_nothing(project):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"
    project.commit({"app.py": "", "tests/__init__.py": "", "tests/test_app.py": test})
    project.cli("init")
    written, before = (project.root / "nightcrew.toml").read_text(), project.fingerprint()

    checked = project.cli("check").out

    assert "Gate: passes on the base" in checked
    assert "app.py" in checked
    assert project.fingerprint() == before
    assert not list(project.home.glob("runs/*"))
    assert set(project.run().states.values()) == {"skipped"}
    assert "exists already" in project.cli("init", code=2).err
    assert (project.root / "nightcrew.toml").read_text() == written


def test_init_writes_the_worker_for_an_agent_program(project):
    project.commit({"app.py": ""})
    assert "Choose claude, codex or aider" in project.cli("init", "--agent", "x", code=2).err
    assert "export OPENAI_API_KEY" in project.cli("init", "--agent", "codex").err

    for recipe in RECIPES.values():
        (file := project.root / "nightcrew.toml").write_text(
            starter(project.root, [], recipe=recipe)
        )
        mission = mission_file.load(file)
        assert [(rung.command, rung.via) for rung in mission.worker] == [
            (recipe.command, recipe.model)
        ]
        assert is_priced(mission.model(recipe.model))
