import re
from pathlib import Path

import msgspec
import pytest

from common.domain.mission.mission import Mission
from common.domain.mission.task import KINDS
from nightcrew.cli import cli
from nightcrew.project.inputs import ceilings, mission_file, task_file

ROOT = Path(__file__).parent.parent
MANUAL = "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("text", blocks("README.md", "toml"), ids=["codemod", "models"])
def test_the_readmes_missions_load_and_their_models_have_prices(tmp_path, text):
    (tmp_path / "m.toml").write_text(text)
    mission = mission_file.load(tmp_path / "m.toml")
    assert ceilings.with_ceiling(mission) == (mission, None)


def test_the_manuals_task_file_loads(tmp_path):
    (tmp_path / "t.json").write_text(blocks("docs/reference/mission.md", "json")[0])
    assert [task.id for task in task_file.load(tmp_path / "t.json")] == ["api", "base"]


def test_the_manual_names_every_key_command_and_cause():
    tables = msgspec.json.schema(Mission)["$defs"].values()
    keys = {key for table in tables for key in table["properties"]}
    missing = {
        name
        for name in (*keys, *cli.commands, *KINDS)
        if not re.search(rf"(`|`nightcrew |^nightcrew |^|[\[.{{] ?){name}\b", MANUAL, re.MULTILINE)
    }
    assert not missing


def test_every_test_and_page_that_the_manual_names_exists():
    suite = "\n".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    tests = re.findall(r"`(test_\w+)`", MANUAL)
    assert tests
    assert not [name for name in tests if f"def {name}(" not in suite]
    assert not [path for path in re.findall(r"\btests/[\w/]+\.py", MANUAL) if _absent(path)]
    assert not [page for page in re.findall(r"\]\((\w+\.md)", MANUAL) if _absent(f"docs/{page}")]


def _absent(path):
    in_an_example = path in ("tests/test_a.py", "tests/test_api.py")
    return not (in_an_example or (ROOT / path).exists())
