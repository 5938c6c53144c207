"""An editable install of the checkout imports the worktree, in every kind of sandbox."""

import venv

import pytest
from msgspec.structs import replace

pytestmark = pytest.mark.parametrize("kind", ["bubblewrap", "landlock", "none"])

# The shapes of what setuptools and `editables` install: a table that is read at each import.
FINDER = """
import sys
from importlib.util import spec_from_file_location
MAPPING = {{"project": {path!r}}}
class Finder:
    {table}
    @staticmethod
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, MAPPING[name]) if name in MAPPING else None
sys.meta_path.append(Finder)
"""


@pytest.fixture
def site(place):
    venv.create(place.checkout / ".venv", symlinks=True)
    for root, word in ((place.checkout, "old"), (place.worktree, "new")):
        (root / "src").mkdir()
        (root / "src/project.py").write_text(f"print({word!r})")
    return next(place.checkout.glob(".venv/lib/*/site-packages"))


async def run_python(sandbox, place, code="import project"):
    carried = replace(place, carry=(".venv",))
    return (await sandbox.run(f".venv/bin/python -c '{code}'", carried, time_limit=30)).output


@pytest.mark.parametrize(
    ("module", "table"),
    [("__editable___project_finder", ""), ("_editable_impl", "_redirections = MAPPING")],
    ids=["setuptools", "editables"],
)
async def test_an_import_hook_leads_to_the_worktree(make, place, site, module, table):
    path = str(place.checkout / "src/project.py")
    (site / f"{module}.py").write_text(FINDER.format(path=path, table=table))
    (site / "project.pth").write_text(f"import {module}\n")
    assert await run_python(make(), place) == "new\n"


async def test_a_deleted_module_is_not_found_in_the_checkout(make, place, site):
    (site / "project.pth").write_text(str(place.checkout / "src"))
    (place.worktree / "src/project.py").unlink()
    assert "No module named 'project'" in await run_python(make(), place)


async def test_the_projects_own_pythonpath_and_sitecustomize_still_work(
    make, place, site, monkeypatch
):
    (place.worktree / "src/sitecustomize.py").write_text("print('customised')")
    monkeypatch.setenv("PYTHONPATH", str(place.checkout / "src"))
    assert await run_python(make(env=("PYTHONPATH",)), place) == "customised\nnew\n"
